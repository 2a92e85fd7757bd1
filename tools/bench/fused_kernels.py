"""Checks and times the kernels whose loops mix several dots with other work, each beside its peers.

The method is that of compare.py. The last column is the best peer's time over the contender's.

python3 fused_kernels.py --only 'backward|mla' --json figures.json
python3 fused_kernels.py --only 'Q4_0 16x' --config tile_cols=64/128,warps=4/8
"""

import argparse
import contextlib
import functools
import json
import math
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import fused_ours
import fused_peer
import torch
from fused_ours import Call
from isolation import FAILED, Row, each_row
from measuring import (
    BF16,
    COLD_BYTES,
    F32,
    FP8,
    TURNS,
    capture,
    combinations,
    indices,
    median_ms,
    quantized_inputs,
    randn,
    relative_error,
    size_in_bytes,
)
from torch import Tensor

Inputs = tuple[Any, ...]
Config = dict[str, int]


@dataclass
class Case:
    function: str
    label: str
    inputs: Callable[[], Inputs]
    peers: tuple[str, ...]
    flops: float
    sweep: tuple[str, ...]  # the configs that --sweep adds
    configs: tuple[str, ...] = ()  # those that always run beside the default
    tolerance: float = 8e-3  # on |out - ref| / |ref|

    @property
    def title(self) -> str:
        return f"{self.function} {self.label}"


def attention_inputs(batch: int, heads: int, key_heads: int, length: int, size: int, causal: bool) -> Inputs:
    return *(randn(BF16, batch, count, length, size) for count in (heads, heads, key_heads, key_heads)), causal


def varlen_inputs(batch: int, heads: int, length: int, size: int) -> Inputs:
    return *(randn(BF16, batch * length, heads, size) for _ in range(4)), even_starts(batch, length)


def even_starts(groups: int, rows: int) -> Tensor:
    return torch.arange(groups + 1, dtype=torch.int32, device="cuda") * rows


def block_scaled_inputs(m: int, n: int, k: int, *groups: int) -> Inputs:
    """Laid out as cuBLAS needs them."""
    rows, block = m * math.prod(groups), fused_peer.SCALE_BLOCK
    a_scales, b_scales = (
        randn(F32, *shape).abs().mT for shape in ((k // block, rows), (*groups, n // block, k // block))
    )
    return (
        randn(FP8, rows, k),
        randn(FP8, *groups, n, k).mT,
        a_scales,
        b_scales,
        *(even_starts(count, m) for count in groups),
    )


def mla_inputs(sequences: int, heads: int, length: int) -> Inputs:
    table = indices(sequences * length // 64).view(sequences, -1)
    q, cache = randn(BF16, sequences, heads, 576) / 2, randn(BF16, table.numel(), 64, 576)
    return q, cache, table, table.new_full((sequences,), length), 512, fused_peer.MLA_SCALE


def expert_inputs(tokens: int, top: int, experts: int, n: int, k: int) -> Inputs:
    chosen, c_rows = indices(tokens * top, experts).sort(stable=True)
    starts = torch.searchsorted(chosen, even_starts(experts, 1)).int()
    return (
        randn(BF16, tokens, k),
        randn(BF16, experts, n, k).mT,
        starts,
        (c_rows // top).int(),
        c_rows.int(),
        randn(F32, tokens * top),
    )


def delta_rule_inputs(batch: int, length: int, heads: int, size: int) -> Inputs:
    q, k = (randn(F32, batch, length, heads, size) for _ in "qk")
    g, beta = (randn(F32, batch, length, heads) for _ in range(2))
    q, k = ((x / x.norm(dim=-1, keepdim=True)).to(BF16) for x in (q, k))
    return (
        q,
        k,
        randn(BF16, *q.shape),
        g.sigmoid().log() / 16,
        beta.sigmoid().to(BF16),
        randn(F32, batch, heads, size, size),
    )


def attention_cases() -> Iterator[Case]:
    for heads, key_heads, size in ((16, 16, 128), (32, 32, 64), (32, 8, 128)):
        for causal in (False, True):
            label = f"4x{heads}/{key_heads}x4096x{size}{' causal' * causal}"
            inputs = functools.partial(attention_inputs, 4, heads, key_heads, 4096, size, causal)
            flops = 10 * 4 * heads * 4096**2 * size / (1 + causal)
            sweep = "group=1/4" if causal else "persistent=0", *["tile_rows=128,stages=2"] * (size == 64)
            yield Case("attention_backward", label, inputs, ("cudnn_backward",), flops, sweep)
    inputs, flops = functools.partial(varlen_inputs, 8, 16, 2048, 128), 5 * 8 * 16 * 2048**2 * 128
    yield Case("packed_attention_backward", "8x16x2048x128 causal", inputs, ("cudnn_as_batch",), flops, ("group=1/4",))


def block_scaled_cases() -> Iterator[Case]:
    sweep = "cluster=2", "tile_rows=128,stages=4/6", "tile_rows=192,warps=12"
    for shape in ((4096, 4096, 7168), (4096, 7168, 2048), (128, 7168, 16384)):
        inputs, label = functools.partial(block_scaled_inputs, *shape), "x".join(map(str, shape))
        yield Case("matmul_block_scaled", label, inputs, ("cublas_block_scaled",), 2 * math.prod(shape), sweep)
    inputs, flops = functools.partial(block_scaled_inputs, 4096, 4096, 7168, 8), 16 * 4096**2 * 7168
    yield Case("grouped_matmul_block_scaled", "8 of 4096x4096x7168", inputs, ("cublas_each_group",), flops, sweep[1:])


def quantized_cases() -> Iterator[Case]:
    few_rows = "stages=3/4,splits=1/2", "tile_cols=128,warps=8"
    many_rows = "tile_rows=128", "persistent=0/1", "cluster=2"
    for name, size in (("Q4_0", 18), ("Q4_K", 144)):
        for m in (2, 4, 16, 32, 128, 512, 2048):
            inputs, flops = functools.partial(quantized_inputs, size, m, 14336, 4096), 2 * m * 14336 * 4096
            sweep = few_rows if m <= 32 else many_rows
            yield Case("quantized_matmul", f"{name} {m}x14336x4096", inputs, ("cublas_bf16",), flops, sweep)


def other_cases() -> Iterator[Case]:
    for shape, word in (((64, 128, 4096), "tile_cols=32,stages=3/4"), ((256, 16, 2048), "tile_cols=32/64,warps=4/8")):
        inputs, flops = functools.partial(mla_inputs, *shape), 2 * math.prod(shape) * (576 + 512)
        yield Case("mla_decode", "x".join(map(str, shape)), inputs, ("triton_mla",), flops, (word,))
    inputs, flops = functools.partial(expert_inputs, 4096, 6, 64, 2816, 2048), 2 * 4096 * 6 * 2816 * 2048
    peers, sweep = ("triton_moe_tma", "triton_moe_pointers"), ("tile_cols=128,stages=4/6", "group=1/4")
    yield Case("routed_matmul", "4096 tokens, 6 of 64, 2816x2048", inputs, peers, flops, sweep)
    sweep = "tile_cols=64,warps=4,stages=2/3", "tile_cols=128,warps=8"
    for shape in ((1, 8192, 16), (8, 4096, 16)):  # fla tunes itself again for each number of heads
        inputs, flops = functools.partial(delta_rule_inputs, *shape, 128), 6 * math.prod(shape) * 128**2
        label = "x".join(map(str, (*shape, 128)))
        yield Case("gated_delta_rule", label, inputs, ("fla",), flops, sweep, tolerance=1.5e-2)


def all_cases() -> dict[str, Case]:
    families = attention_cases, block_scaled_cases, quantized_cases, other_cases
    return {case.title: case for cases in families for case in cases()}


def error_of(result: Tensor | tuple[Tensor, ...], reference: fused_peer.Parts) -> float:
    """It also spoils the outputs, since the next contender may be handed their memory."""
    outputs = (result,) if torch.is_tensor(result) else result
    errors = [relative_error(out[index], exact) for out, (index, exact) in zip(outputs, reference, strict=True)]
    for out in outputs:
        out.fill_(math.nan)
    return math.nan if any(map(math.isnan, errors)) else max(errors)


def measure(case: Case, configs: list[Config], has_peers: bool, turns: int, turn_ms: float) -> Row:
    """Each contender's microseconds, or a word on why it has none."""
    torch.cuda.empty_cache()
    sets = [case.inputs()]
    sets += [case.inputs() for _ in range(max(1, COLD_BYTES // size_in_bytes(*sets[0])))]
    reference = getattr(fused_peer, f"{case.function}_reference")(*sets[0])
    contenders: dict[str, Callable[..., Call]] = {}
    for config in ({}, *configs):
        name = " ".join(["ours", *(f"{field}={value}" for field, value in config.items())])
        contenders[name] = functools.partial(getattr(fused_ours, case.function), **config)

    def compile_by_running(prepare: Callable[..., Call]) -> None:
        with contextlib.suppress(RuntimeError):  # the check below reports it
            error_of(prepare(*sets[0])(), reference)

    with ThreadPoolExecutor() as threads:
        list(threads.map(compile_by_running, contenders.values()))
    contenders |= {name: getattr(fused_peer, name) for name in case.peers if has_peers}

    row: Row = {}
    calls, graphs, pool = {}, {}, torch.cuda.graph_pool_handle()
    for name, prepare in contenders.items():
        try:
            calls[name] = [prepare(*inputs) for inputs in sets]  # held, since a graph reads what they laid out
            error = error_of(calls[name][0](), reference)
            if error <= case.tolerance:
                graphs[name] = capture(lambda call: call(), [(call,) for call in calls[name]], pool)
            else:
                row[name] = f"WRONG by {error:.2g}"
        except ImportError as failure:
            row[name] = f"absent: {failure}"
        except Exception as failure:
            print(f"{case.title}: {name}: {str(failure)[-600:]}", flush=True)
            # A config that does not compile leaves the process sound.
            row[name] = "refused" if name.startswith("ours ") and is_sound() else FAILED
    return row | {name: round(1000 * ms / len(sets), 2) for name, ms in median_ms(graphs, turns, turn_ms).items()}


def is_sound() -> bool:
    """After a fault on the GPU, every call raises."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def measure_title(options: argparse.Namespace, title: str) -> Row:
    case = all_cases()[title]
    words = *case.configs, *case.sweep * options.sweep, *options.config
    configs = [config for word in words for config in combinations(word)]
    row = measure(case, configs, not options.no_peers, options.turns, options.turn_ms)
    return row | {"device": torch.cuda.get_device_name()}


def lines_of(case: Case, row: Row) -> Iterator[str]:
    best_peer = min((row[name] for name in case.peers if isinstance(row.get(name), float)), default=None)
    for name, time in row.items():
        figures = time
        if isinstance(time, float):
            figures = f"{time:9.1f} us{case.flops / time / 1e6:7.0f} TFLOP/s" + (
                f"{best_peer / time:7.2f}" if best_peer else ""
            )
        yield f"{case.title:50}{name:56}{figures}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="regular expression that picks cases")
    parser.add_argument("--json", help="file for the figures, in microseconds; it is written after each case")
    parser.add_argument("--config", action="append", default=[], help="more configs of ours, as for sweep.py")
    parser.add_argument("--sweep", action="store_true", help="add a few configs that suit each case")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--list", action="store_true", help="print the cases, and run nothing")
    parser.add_argument("--turns", type=int, default=TURNS)
    parser.add_argument("--turn-ms", type=float, default=10)
    parser.add_argument("--timeout", type=float, default=180, help="seconds after which a case is given up")
    options = parser.parse_args()
    try:
        [config for word in options.config for config in combinations(word)]
    except ValueError:
        parser.error("a config is written as tile_cols=64/128,warps=4")
    cases = {title: case for title, case in all_cases().items() if re.search(options.only, title)}
    if not cases:
        parser.error(f"no case matches '{options.only}'")
    if options.list:
        return print(*cases, sep="\n")
    figures: dict[str, Any] = {"device": None, "results": {}}
    for title, result in each_row(functools.partial(measure_title, options), list(cases), options.timeout):
        row = figures["results"][title] = result or {"ours": FAILED}
        if device := row.pop("device", None):
            if not figures["device"]:
                print(device)
            figures["device"] = device
        print(*lines_of(cases[title], row), sep="\n", flush=True)
        if options.json:
            with open(options.json, "w") as file:
                json.dump(figures, file, indent=1)
    ours = [time for row in figures["results"].values() for name, time in row.items() if name.startswith("ours")]
    if not all(isinstance(time, float) or time == "refused" for time in ours):
        raise SystemExit("error: a result of ours was wrong, or failed")


if __name__ == "__main__":
    main()
