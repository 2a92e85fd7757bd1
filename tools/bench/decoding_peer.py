"""Peers and float64 references for decoding.py.

A peer takes a workload's inputs, may first lay them out as it likes, and returns the call that is timed.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from shim import launch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Call = Callable[[], Tensor]
Q4_0, Q4_K, Q8_0 = 18, 144, 34  # bytes in a block


def unpaged(pages: Tensor, table: Tensor) -> Tensor:
    """[sequences, key heads, keys, head size]"""
    return pages[table.long()].transpose(1, 2).flatten(2, 3)


def dense_attention_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q.double().view(*k.shape[:2], -1, q.shape[3]) @ k.double().mT * q.shape[3] ** -0.5
    return (scores.softmax(-1) @ v.double()).view(q.shape)


def paged_attention_reference(q: Tensor, keys: Tensor, values: Tensor, table: Tensor, _lengths: Tensor) -> Tensor:
    return dense_attention_reference(q.unsqueeze(2), unpaged(keys, table), unpaged(values, table)).squeeze(2)


def paged_queries_reference(
    q: Tensor, keys: Tensor, values: Tensor, table: Tensor, starts: Tensor, _lengths: Tensor
) -> Tensor:
    results = []
    for queries, pages in zip(q.split(starts.diff().tolist()), table, strict=True):
        k, v = (unpaged(each, pages[None])[0].double() for each in (keys, values))
        count, length = len(queries), k.shape[1]
        is_hidden = torch.ones(count, length, dtype=torch.bool, device=q.device).triu(length - count + 1)
        groups = queries.double().unflatten(1, (len(k), -1)).permute(1, 2, 0, 3)
        heads = [
            (group @ key.T * q.shape[2] ** -0.5).masked_fill(is_hidden, -torch.inf).softmax(-1) @ value
            for group, key, value in zip(groups, k, v, strict=True)
        ]
        results.append(torch.cat(heads).transpose(0, 1))
    return torch.cat(results)


def tilewright_unpaged(
    q: Tensor, keys: Tensor, values: Tensor, table: Tensor, starts: Tensor, lengths: Tensor, **config: int
) -> Call:
    """Our own `attention` on a contiguous copy of the cache."""
    k, v = (unpaged(pages, table).contiguous() for pages in (keys, values))
    out = torch.empty_like(q)
    if len(table) == 1:
        to, queries = (x.transpose(0, 1)[None] for x in (out, q))
        return lambda: launch("attention", to, queries, k, v, causal=True, **config)[0].transpose(0, 1)
    k, v = (x.transpose(1, 2).flatten(0, 1).contiguous() for x in (k, v))
    batch = starts, F.pad(lengths.cumsum(0), (1, 0)).int()
    return lambda: launch("packed_attention", out, q, k, v, batch, causal=True, **config)


tilewright_unpaged_128_rows = functools.partial(tilewright_unpaged, tile_rows=128, warps=8)


def _dense_attention(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Call:
    def run() -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    return run


def _unpaged_attention(backend: SDPBackend, q: Tensor, keys: Tensor, values: Tensor, table: Tensor, _: Tensor) -> Call:
    run = _dense_attention(backend, q.unsqueeze(2), *(unpaged(pages, table).contiguous() for pages in (keys, values)))
    return lambda: run().squeeze(2)


cudnn_dense = functools.partial(_dense_attention, SDPBackend.CUDNN_ATTENTION)
flash_dense = functools.partial(_dense_attention, SDPBackend.FLASH_ATTENTION)
cudnn_unpaged = functools.partial(_unpaged_attention, SDPBackend.CUDNN_ATTENTION)
flash_unpaged = functools.partial(_unpaged_attention, SDPBackend.FLASH_ATTENTION)


@triton.autotune(
    [triton.Config({"KEYS": n}, num_warps=4, num_stages=s) for n, s in ((64, 3), (64, 5), (128, 3))], ["SPLITS"]
)
@triton.jit
def _paged_kernel(
    parts, log_totals, q, keys, values, table, lengths, width, scale,
    GROUP: tl.constexpr, PAGE: tl.constexpr, DIM: tl.constexpr, SPLITS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    key_head, sequence, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    member, col = tl.arange(0, 16), tl.arange(0, DIM)[None, :]
    head = (sequence * tl.num_programs(0) + key_head) * GROUP + member
    query = tl.load(q + head[:, None] * DIM + col, member[:, None] < GROUP, 0)
    length = tl.load(lengths + sequence)
    share = tl.cdiv(length, SPLITS)
    end = tl.minimum(length, (split + 1) * share)
    acc, total = tl.zeros((16, DIM), tl.float32), tl.zeros((16,), tl.float32)
    peak = tl.full((16,), -1e30, tl.float32)
    for left in range(split * share, end, KEYS):
        key = left + tl.arange(0, KEYS)
        page = tl.load(table + sequence * width + key // PAGE, key < end, 0)
        at = ((page * tl.num_programs(0) + key_head) * PAGE + key % PAGE)[:, None] * DIM + col
        score = tl.dot(query, tl.load(keys + at, key[:, None] < end, 0).T) * scale
        score = tl.where(key[None, :] < end, score, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp(score - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weight, 1)
        acc = tl.dot(weight.to(query.dtype), tl.load(values + at, key[:, None] < end, 0), acc * decay[:, None])
        peak = new_peak
    tl.store(parts + (head[:, None] * SPLITS + split) * DIM + col, acc / total[:, None], member[:, None] < GROUP)
    if SPLITS > 1:
        tl.store(log_totals + head * SPLITS + split, peak + tl.log(total), member < GROUP)


@triton.jit
def _merge_kernel(out, parts, log_totals, DIM: tl.constexpr, SPLITS: tl.constexpr):
    split, col = tl.program_id(0) * SPLITS + tl.arange(0, SPLITS), tl.arange(0, DIM)
    logs = tl.load(log_totals + split)
    weight = tl.exp(logs - tl.max(logs))
    merged = tl.sum(tl.load(parts + split[:, None] * DIM + col[None, :]) * weight[:, None], 0)
    tl.store(out + tl.program_id(0) * DIM + col, merged / tl.sum(weight))


def triton_paged(q: Tensor, keys: Tensor, values: Tensor, table: Tensor, lengths: Tensor) -> Call:
    (sequences, heads, dim), (_, key_heads, page, _) = q.shape, keys.shape
    splits = triton.next_power_of_2(max(1, 256 // (sequences * key_heads)))

    def run() -> Tensor:
        out, log_totals = torch.empty_like(q), q.new_empty(sequences, heads, splits, dtype=torch.float32)
        parts = out if splits == 1 else log_totals.new_empty(sequences, heads, splits, dim)
        _paged_kernel[key_heads, sequences, splits](
            parts, log_totals, q, keys, values, table, lengths, table.shape[1], dim**-0.5,
            heads // key_heads, page, dim, splits,
        )  # fmt: skip
        if splits > 1:
            _merge_kernel[(sequences * heads,)](out, parts, log_totals, dim, splits)
        return out

    return run


def _f16_at(blocks: Tensor, byte: int) -> Tensor:
    return blocks[..., byte : byte + 2].contiguous().view(torch.float16).float()


def _nibbles(packed: Tensor) -> Tensor:
    return torch.cat((packed & 15, packed >> 4), -1)


def dequantized(blocks: Tensor) -> Tensor:
    """f32 [rows, weights] from bytes [rows, blocks, bytes in a block]."""
    scale = _f16_at(blocks, 0)
    if blocks.shape[2] == Q4_0:
        return (scale * (_nibbles(blocks[..., 2:]).float() - 8)).flatten(1)
    if blocks.shape[2] == Q8_0:
        return (scale * blocks[..., 2:].view(torch.int8)).flatten(1)
    first, second, third = blocks[..., 4:16].split(4, -1)
    factors = scale * torch.cat((first & 63, third & 15 | first >> 6 << 4), -1)
    offsets = _f16_at(blocks, 2) * torch.cat((second & 63, third >> 4 | second >> 6 << 4), -1)
    levels = _nibbles(blocks[..., 16:].unflatten(2, (4, 32))).reshape(*blocks.shape[:2], 8, 32)
    return (factors.unsqueeze(3) * levels - offsets.unsqueeze(3)).flatten(1)


def quantized_matmul_reference(blocks: Tensor, x: Tensor) -> Tensor:
    return x.double() @ dequantized(blocks).double().T


def cublas_dequantized(blocks: Tensor, x: Tensor) -> Call:
    w = dequantized(blocks).to(x.dtype)
    return lambda: x @ w.T


def torch_int4_repacked(blocks: Tensor, x: Tensor) -> Call:
    """PyTorch's kernel for 4-bit weights, on Q4_0 weights in its own layout."""
    levels, scales = _nibbles(blocks[..., 2:]).flatten(1), _f16_at(blocks, 0).transpose(0, 1).to(x.dtype)
    packed = torch._convert_weight_to_int4pack(levels[:, ::2] << 4 | levels[:, 1::2], 8)
    scales_and_zeros = torch.cat((scales, torch.zeros_like(scales)), 2).contiguous()
    return lambda: torch._weight_int4pack_mm(x, packed, 32, scales_and_zeros)


@triton.autotune(
    [
        triton.Config({"ROWS": r, "STEP": s}, num_warps=w)
        for r, s, w in ((4, 32, 2), (8, 16, 4), (8, 32, 4), (16, 16, 4), (4, 64, 4))
    ],
    ["blocks"],
)
@triton.jit
def _q4_0_kernel(y, halves, x, blocks, ROWS: tl.constexpr, STEP: tl.constexpr):
    row, pair = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, 8)[None, None, :]
    sums = tl.zeros((ROWS, STEP, 8), tl.float32)
    for first in range(0, blocks, STEP):
        block = first + tl.arange(0, STEP)[None, :, None]
        start = halves + (row[:, None, None] * blocks + block) * 9
        packed = tl.load(start + 1 + pair).to(tl.int32)
        products = tl.zeros_like(sums)
        for i in tl.static_range(4):
            level = ((packed >> 4 * i & 15) | 0x4B000000).to(tl.float32, bitcast=True) - (2.0**23 + 8)
            products += level * tl.load(x + block * 32 + pair * 2 + i // 2 + i % 2 * 16).to(tl.float32)
        sums += products * tl.load(start).to(tl.float16, bitcast=True).to(tl.float32)
    tl.store(y + row, tl.sum(tl.sum(sums, 2), 1))


def triton_q4_0(blocks: Tensor, x: Tensor) -> Call:
    """For one row of `x`, a multiple of 16 rows and a multiple of 64 blocks."""
    rows, halves = len(blocks), blocks.view(torch.int16)

    def run() -> Tensor:
        y = x.new_empty(1, rows)
        _q4_0_kernel[lambda m: (rows // m["ROWS"],)](y, halves, x, blocks.shape[1])
        return y

    return run


def grouped_matmul_reference(a: Tensor, b: Tensor, starts: Tensor) -> Tensor:
    parts = a.double().split(starts.diff().tolist())
    return torch.cat([part @ matrix.double() for part, matrix in zip(parts, b, strict=True)])


def torch_grouped(a: Tensor, b: Tensor, starts: Tensor) -> Call:
    ends = starts[1:].clone()
    return lambda: torch._grouped_mm(a, b, ends)
