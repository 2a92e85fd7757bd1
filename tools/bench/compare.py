"""Checks and times the same workloads in Triton, in the vendor libraries and, with --ours, in this project.

A contender is a module with the functions of vendor_peer.py; one that it lacks is left blank.
Each result is checked against float64 first. Timing replays a CUDA graph that rotates over input sets
several times the size of L2; contenders take turns, and the median turn is reported.
"""

import argparse
import importlib
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import vendor_peer
from measuring import (
    BF16,
    COLD_BYTES,
    F32,
    FP8,
    TURN_MS,
    TURNS,
    capture,
    median_ms,
    randn,
    relative_error,
    size_in_bytes,
)
from torch import Tensor

Run = Callable[..., Tensor]


@dataclass
class Case:
    function: str
    label: str
    inputs: Callable[..., tuple[Any, ...]]
    tolerance: float  # on |out - ref| / |ref|
    flops: float = 0  # 0: memory-bound, rated in bytes

    @property
    def title(self) -> str:
        return f"{self.function} {self.label}"


def layer_norm(r: int, c: int) -> Case:
    return Case("layer_norm", f"bf16 {r}x{c}", lambda: (randn(BF16, r, c), randn(BF16, c), randn(BF16, c)), 4e-3)


def memory_cases() -> Iterator[Case]:
    yield Case("copy", "bf16 2^26", lambda: (randn(BF16, 1 << 26),), 0)
    yield Case("relu_add", "f32 2^26", lambda: (randn(F32, 1 << 26), randn(F32, 1 << 26)), 1e-6)
    yield Case("relu_add", "bf16 2^26+1", lambda: (randn(BF16, (1 << 26) + 1), randn(BF16, (1 << 26) + 1)), 4e-3)
    for r, c in ((32768, 1024), (8192, 8192), (16384, 4099), (2048, 32768), (1024, 50257)):
        yield Case("softmax", f"bf16 {r}x{c}", lambda r=r, c=c: (randn(BF16, r, c),), 4e-3)
    yield layer_norm(65536, 768)
    yield layer_norm(16384, 5120)
    yield Case("masked_mean", "f32 4096x1024", lambda: (randn(F32, 4096, 1024), randn(F32, 4096, 1024) > 0), 1e-5)
    yield Case("cumsum", "f32 8192x4096", lambda: (randn(F32, 8192, 4096),), 1e-5)
    yield Case("transpose", "bf16 8192x8192", lambda: (randn(BF16, 8192, 8192),), 0)


def product(function: str, dtype: torch.dtype, m: int, n: int, k: int) -> Case:
    name, tolerance = {BF16: ("bf16", 4e-3), FP8: ("fp8", 2e-2), F32: ("tf32", 2e-3)}[dtype]
    shapes: list[tuple[int, ...]] = [(m, k), (n, k)]
    if function == "sgemm":
        name, tolerance, shapes = "f32", 1e-5, [(m, k), (k, n)]
    elif function == "matmul_accurate":
        tolerance = 2e-3  # the result's rounding to bf16 is 1.7e-3 of it
    elif function == "matmul_bias_gelu":
        shapes.append((n,))
    return Case(
        function, f"{name} {m}x{n}x{k}", lambda: tuple(randn(dtype, *s) for s in shapes), tolerance, 2 * m * n * k
    )


def product_cases() -> Iterator[Case]:
    for shape in ((2048,) * 3, (4096,) * 3, (8192,) * 3, (4096, 14336, 4096), (3000, 5000, 2008), (16, 8192, 8192)):
        yield product("matmul", BF16, *shape)
    for side in (4096, 8192):
        yield product("plain_matmul", BF16, side, side, side)
    yield product("matmul", FP8, 8192, 8192, 8192)
    yield product("matmul_accurate", FP8, 8192, 8192, 8192)
    yield product("matmul", F32, 4096, 4096, 4096)
    yield product("sgemm", F32, 4096, 4096, 4096)
    yield product("matmul_bias_gelu", BF16, 4096, 14336, 4096)
    yield product("matmul_bias_gelu", BF16, 8192, 3072, 768)


def transformer_cases() -> Iterator[Case]:
    """The layers of Llama 3 8B and of GPT-2 for M tokens, and the products of attention's heads."""
    for n, k in ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (3072, 768), (768, 3072)):
        for m in (1, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384):
            yield product("linear", BF16, m, n, k)
    for heads, m, n, k in ((64, 1024, 1024, 128), (64, 1024, 128, 1024)):
        yield Case(
            "batched_matmul",
            f"bf16 {heads}x{m}x{n}x{k}",
            lambda shapes=((heads, m, k), (heads, k, n)): tuple(randn(BF16, *shape) for shape in shapes),
            4e-3,
            2 * heads * m * n * k,
        )


def attention(batch: int, heads: int, seq: int, dim: int, causal: bool = False) -> Case:
    return Case(
        "attention",
        f"bf16 {batch}x{heads}x{seq}x{dim}{' causal' * causal}",
        lambda: (*(randn(BF16, batch, heads, seq, dim) for _ in "qkv"), causal),
        8e-3,
        4 * batch * heads * seq * seq * dim / (1 + causal),
    )


def attention_cases() -> Iterator[Case]:
    yield attention(4, 16, 4096, 128)
    yield attention(4, 16, 4096, 128, causal=True)
    yield attention(1, 16, 16384, 128, causal=True)
    yield attention(4, 32, 4096, 64)


def awkward_cases() -> Iterator[Case]:
    """Short sequences, ragged or very long rows, and products whose sizes suit no tile."""
    for case in (
        attention(32, 32, 512, 64, causal=True),
        attention(32, 16, 512, 128, causal=True),
        product("matmul", BF16, 2048, 50257, 768),
        product("matmul", BF16, 777, 11008, 4096),
        layer_norm(16384, 4099),
        layer_norm(2048, 32768),
        Case("cumsum", "f32 2048x20000", lambda: (randn(F32, 2048, 20000),), 1e-5),
    ):
        yield replace(case, label=f"{case.label} awkward")


def all_cases() -> Iterator[Case]:
    for cases in (memory_cases, product_cases, transformer_cases, attention_cases, awkward_cases):
        yield from cases()


def error_against_float64(case: Case, inputs: Sequence[Any]) -> Callable[[Tensor], float]:
    def part(v: Any) -> Any:  # of attention the last head alone: float64 scores of all of them would not fit
        return v[-1:, -1:] if case.function == "attention" and torch.is_tensor(v) else v

    wide = [v.double() if torch.is_tensor(v) and v.is_floating_point() else v for v in map(part, inputs)]
    reference = getattr(vendor_peer, case.function)(*wide)
    return lambda out: relative_error(part(out), reference)


def measure(case: Case, runs: dict[str, Run], turns: int = TURNS, turn_ms: float = TURN_MS) -> dict[str, float | str]:
    """Returns each contender's rate in TFLOP/s or GB/s, or a word on why it has none."""
    torch.cuda.empty_cache()
    sets = [case.inputs()]
    sets += [case.inputs() for _ in range(max(1, COLD_BYTES // size_in_bytes(*sets[0])))]
    rates: dict[str, float | str] = {}
    error, pool = error_against_float64(case, sets[0]), torch.cuda.graph_pool_handle()
    graphs, work = {}, 0.0
    for name, run in runs.items():
        try:
            out = run(*sets[0])
        except Exception as failure:
            print(f"{name}: {case.title}: {str(failure)[-400:]}")
            rates[name] = "FAILED"
            continue
        if not error(out) <= case.tolerance:
            rates[name] = "WRONG"
            continue
        work = case.flops / 1e9 or size_in_bytes(out, *sets[0]) / 1e6
        out.fill_(math.nan)  # the next contender may be handed this memory
        graphs[name] = capture(run, sets, pool)
    return rates | {name: round(work * len(sets) / ms, 2) for name, ms in median_ms(graphs, turns, turn_ms).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", help="module that runs the workloads in this project")
    parser.add_argument("--only", default="", help="regular expression that picks cases")
    parser.add_argument("--json", help="file for the figures")
    options = parser.parse_args()
    contenders = {"vendor": vendor_peer, "triton": importlib.import_module("triton_peer")}
    if options.ours:
        contenders["ours"] = importlib.import_module(options.ours)
    print(f"{torch.cuda.get_device_name():56}" + "".join(f"{name:>10}" for name in contenders))
    results = {}
    for case in all_cases():
        if re.search(options.only, case.title):
            runs = {name: run for name, module in contenders.items() if (run := getattr(module, case.function, None))}
            rates = results[case.title] = measure(case, runs)
            cells = "".join(f"{rates.get(name, ''):>10}" for name in contenders)
            print(f"{case.title:48}{'TFLOP/s' if case.flops else 'GB/s':8}{cells}", flush=True)
    if options.json:
        with open(options.json, "w") as file:
            json.dump({"device": torch.cuda.get_device_name(), "results": results}, file, indent=1)
    if any(isinstance(rates.get("ours"), str) for rates in results.values()):
        raise SystemExit("error: a result of ours was wrong, or failed")


if __name__ == "__main__":
    main()
