"""Checks and times attention over a KV cache and the products with quantised or grouped weights, beside their peers.

The method is that of compare.py. Every contender is rated by the bytes of our inputs, whatever it reads itself.
"""

import argparse
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import decoding_peer as peer
import torch
from measuring import (
    BF16,
    COLD_BYTES,
    TURN_MS,
    combinations,
    quantized_inputs,
    race,
    randn,
    relative_error,
    size_in_bytes,
)
from shim import launch
from torch import Tensor


@dataclass
class Case:
    function: str
    label: str
    inputs: Callable[[], tuple[Tensor, ...]]
    peers: tuple[str, ...]
    flops: float = 0
    tolerance: float = 5e-3


def paged_attention(q: Tensor, keys: Tensor, values: Tensor, table: Tensor, lengths: Tensor, **config: int) -> Tensor:
    return launch("paged_attention", torch.empty_like(q), q, (keys, values, table), lengths, **config)


def paged_queries(
    q: Tensor, keys: Tensor, values: Tensor, table: Tensor, starts: Tensor, lengths: Tensor, **config: int
) -> Tensor:
    cache = (keys, values, table)
    return launch("packed_paged_attention", torch.empty_like(q), q, cache, starts, lengths, causal=True, **config)


def dense_attention(q: Tensor, k: Tensor, v: Tensor, **config: int) -> Tensor:
    return launch("attention", torch.empty_like(q), q, k, v, **config)


def quantized_matmul(blocks: Tensor, x: Tensor, **config: int) -> Tensor:
    return launch("quantized_matmul", x.new_empty(len(x), len(blocks)), blocks, x, **config)


def grouped_matmul(a: Tensor, b: Tensor, starts: Tensor, **config: int) -> Tensor:
    return launch("grouped_matmul", a.new_empty(len(a), b.shape[2]), a, b, starts, **config)


def paged_inputs(sequences: int, keys: int, page_size: int = 16) -> tuple[Tensor, ...]:
    """Llama 3 8B's heads, on shuffled pages."""
    pages = sequences * keys // page_size
    table = torch.randperm(pages, device="cuda").int().view(sequences, -1)
    cache = (randn(BF16, pages, 8, page_size, 128) for _ in "kv")
    return randn(BF16, sequences, 32, 128), *cache, table, table.new_full((sequences,), keys)


def paged_queries_inputs(queries: list[int], keys: int, page_size: int) -> tuple[Tensor, ...]:
    _, *cache, lengths = paged_inputs(len(queries), keys, page_size)
    starts = lengths.new_tensor([0, *itertools.accumulate(queries)])
    return randn(BF16, sum(queries), 32, 128), *cache, starts, lengths


def dense_inputs(sequences: int, key_heads: int, keys: int, size: int) -> tuple[Tensor, ...]:
    return randn(BF16, sequences, 32, 1, size), *(randn(BF16, sequences, key_heads, keys, size) for _ in "kv")


def grouped_inputs(groups: int, m: int, n: int, k: int) -> tuple[Tensor, ...]:
    chosen = torch.randint(groups, (m,), device="cuda").sort().values
    starts = torch.searchsorted(chosen, torch.arange(groups + 1, device="cuda")).int()
    return randn(BF16, m, k), randn(BF16, groups, n, k).mT, starts


def cases() -> Iterator[Case]:
    for sequences, keys in ((32, 4096), (1, 4096), (40, 2048)):
        inputs = functools.partial(paged_inputs, sequences, keys)
        yield Case("paged_attention", f"{sequences}x{keys}", inputs, ("cudnn_unpaged", "flash_unpaged", "triton_paged"))
    for label, queries, keys, page_size in (
        ("prefill", [512], 8192, 16),
        ("prefill", [512], 8192, 256),
        ("prefill", [4096], 4096, 16),
        ("speculation", [4], 8192, 16),
        ("speculation", [4] * 32, 4096, 16),
        ("mixed", [1] * 31 + [512], 4096, 16),
    ):
        inputs = functools.partial(paged_queries_inputs, queries, keys, page_size)
        flops = 4 * 32 * 128 * sum(count * (keys - (count - 1) / 2) for count in queries) * (label == "prefill")
        title = f"{label} {sum(queries)} over {len(queries)}x{keys}/{page_size}"
        unpaged = ("tilewright_unpaged", "tilewright_unpaged_128_rows")[: 1 + (label == "prefill")]
        yield Case("paged_queries", title, inputs, unpaged, flops)
    for shape in ((32, 8, 4096, 128), (1, 8, 32768, 128), (1, 32, 4096, 128), (64, 32, 512, 64)):
        inputs = functools.partial(dense_inputs, *shape)
        yield Case("dense_attention", "x".join(map(str, shape)), inputs, ("cudnn_dense", "flash_dense"))
    for name, size in (("Q4_0", peer.Q4_0), ("Q4_K", peer.Q4_K), ("Q8_0", peer.Q8_0)):
        for m, n, k in (
            (1, 28672, 8192),
            (1, 4096, 4096),
            (16, 14336, 4096),
            (32, 4096, 14336),
            (512, 14336, 4096),
            (2048, 14336, 4096),
        ):
            peers = ["cublas_dequantized"]
            peers += ["torch_int4_repacked"] * (size == peer.Q4_0 and m <= 16)
            peers += ["triton_q4_0"] * (size == peer.Q4_0 and m == 1)
            inputs = functools.partial(quantized_inputs, size, m, n, k)
            yield Case("quantized_matmul", f"{name} {m}x{n}x{k}", inputs, tuple(peers), 2 * m * n * k * (m > 16))
    for groups, m, n, k in ((8, 8192, 14336, 4096), (64, 16384, 2048, 2048), (64, 256, 2048, 2048)):
        inputs = functools.partial(grouped_inputs, groups, m, n, k)
        flops = 2 * m * n * k * (m > 16 * groups)
        yield Case("grouped_matmul", f"{groups} groups {m}x{n}x{k}", inputs, ("torch_grouped",), flops)


def microseconds(calls: dict[str, list[peer.Call]], turn_ms: float) -> dict[str, float]:
    """Each contender has a call for each set of inputs."""
    runs: dict[str, Callable[..., Tensor]] = {
        name: functools.partial(lambda own, i: own[i](), own) for name, own in calls.items()
    }
    return race(runs, [(i,) for i in range(len(next(iter(calls.values()))))], turn_ms) if calls else {}


def measure(case: Case, configs: list[dict[str, int]], has_peers: bool, copy_rate: float, turn_ms: float) -> bool:
    """Prints a row for each contender, and says whether our default was right."""
    sets = [case.inputs()]
    size = size_in_bytes(*sets[0])
    sets += [case.inputs() for _ in range(max(1, COLD_BYTES // size))]
    reference = getattr(peer, f"{case.function}_reference")(*sets[0])
    contenders = {name: getattr(peer, name) for name in case.peers if has_peers}
    for config in ({}, *configs):
        name = " ".join(["ours", *(f"{field}={value}" for field, value in config.items())])
        contenders[name] = functools.partial(functools.partial, globals()[case.function], **config)
    calls, title = {}, f"{case.function} {case.label}"
    for name, prepare in contenders.items():
        try:
            own = [prepare(*inputs) for inputs in sets]
            error = relative_error(own[0](), reference)
        except Exception as failure:
            print(f"{title:46}{name:62} FAILED: {str(failure)[-300:]}")
            continue
        if error <= case.tolerance:
            calls[name] = own
        else:
            print(f"{title:46}{name:62} WRONG by {error:.2g}")
    for name, time in microseconds(calls, turn_ms).items():
        rate = size / time / 1e3
        rated = f"{rate:7.0f} GB/s {rate / copy_rate:5.2f} of a copy"
        if case.flops:
            rated = f"{case.flops / time / 1e6:7.0f} TFLOP/s"
        print(f"{title:46}{name:62}{time:9.1f} us{rated}", flush=True)
    return "ours" in calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[""], help="as for sweep.py: patterns, each with its configs")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--turn-ms", type=float, default=TURN_MS)
    options = parser.parse_args()
    source = randn(BF16, 1 << 27)
    source.clone()
    copy_rate = 2 * size_in_bytes(source) / microseconds({"copy": [source.clone] * 2}, options.turn_ms)["copy"] / 1e3
    print(f"{torch.cuda.get_device_name()}: a copy moves {copy_rate:.0f} GB/s")
    verdicts = []
    for at, pattern in enumerate(options.cases):
        words = itertools.takewhile(lambda word: "=" in word, options.cases[at + 1 :])
        configs = [config for word in words for config in combinations(word)]
        for case in cases():
            if "=" not in pattern and re.search(pattern, f"{case.function} {case.label}"):
                verdicts.append(measure(case, configs, not options.no_peers, copy_rate, options.turn_ms))
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
