"""Checks and times the steps of a model, sampling and training, beside PyTorch and the rate of a copy.

The method is that of compare.py. Each figure is in microseconds; the last column is our rate as a share of the copy's.
"""

import argparse
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import model_ours
import model_peer
import ours
import torch
from measuring import BF16, COLD_BYTES, F32, TURN_MS, copies, indices, race, randn, relative_error, size_in_bytes
from torch import Tensor


@dataclass
class Case:
    function: str
    label: str
    inputs: Callable[[], tuple[Any, ...]]
    tolerance: float = 4e-3  # on |out - ref| / |ref|


def backward_inputs(rows: int, cols: int, is_centred: bool) -> tuple[Tensor, ...]:
    x = randn(BF16, rows, cols)
    mean = x.float().mean(1, keepdim=True) * is_centred
    scale = ((x - mean).square().mean(1, keepdim=True) + model_peer.EPSILON).rsqrt()
    return randn(BF16, rows, cols), x, randn(BF16, cols), mean, scale


def cases() -> Iterator[Case]:
    def case(function: str, label: str, inputs: Callable[..., Any], *arguments: Any, tolerance: float = 4e-3) -> Case:
        return Case(function, label, functools.partial(inputs, *arguments), tolerance)

    def bf16(*shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
        return tuple(randn(BF16, *shape) for shape in shapes)

    rows = (16384, 4096)
    yield case("rms_norm", "16384x4096", bf16, rows, rows[1:])
    yield case("add_rms_norm", "16384x4096", bf16, rows, rows, rows[1:])
    for label, adjacent in (("halves", False), ("adjacent", True)):
        yield case(
            "rope", f"16384x40x128 {label}",
            lambda adjacent: (randn(BF16, 16384, 40, 128), indices(16384), randn(F32, 16384, 128), adjacent), adjacent,
        )  # fmt: skip
    yield case("swiglu", "4096x14336", bf16, (4096, 14336), (4096, 14336))
    for label, tanh in (("erf", False), ("tanh", True)):
        yield case("gelu", f"16384x4096 {label}", lambda tanh: (*bf16(rows), tanh), tanh)
    yield case("embedding", "16384x4096", lambda: (*bf16(rows), indices(16384)), tolerance=0)
    for label, by_row in (("by row", True), ("one scale", False)):
        yield case(
            "quantize_fp8", f"32768x4096 {label}", lambda by_row: (*bf16((32768, 4096)), by_row), by_row, tolerance=0.03
        )
    for label, settings in (
        ("greedy", (0, 0, 1)), ("all", (0.8, 0, 1)), ("top-k", (0.8, 40, 1)), ("top-p", (0.8, 0, 0.9)),
        ("top-k top-p", (0.8, 40, 0.9)),
    ):  # fmt: skip
        for r, c in ((1, 128256), (32, 128256), *(((1024, 128256), (2048, 50257)) if label == "greedy" else ())):
            yield case(
                "sample", f"{r}x{c} {label}",
                lambda r, c, settings: (3 * randn(BF16, r, c), indices(r), *settings), r, c, settings, tolerance=0,
            )  # fmt: skip
    for function, is_centred in (("rms_norm_backward", False), ("layer_norm_backward", True)):
        for r, c in (rows, (65536, 768), (16384, 5120), (8192, 8192), (8192, 12288), (4096, 16384)):
            yield case(function, f"{r}x{c}", backward_inputs, r, c, is_centred)
    for r, c in ((4096, 32000), (4096, 50257), (2048, 128256)):
        yield case("cross_entropy", f"{r}x{c}", lambda r, c: (randn(BF16, r, c), indices(r, c)), r, c)
    n = 1 << 25
    yield case(
        "adamw", "f32 2^25",
        lambda: (randn(F32, n), randn(F32, n), randn(F32, n).abs(), randn(F32, n), torch.ones((), device="cuda")),
        tolerance=1e-6,
    )  # fmt: skip


def as_tuple(result: Any) -> tuple[Tensor, ...]:
    return (result,) if torch.is_tensor(result) else tuple(result)


def is_right(case: Case, outputs: Sequence[Tensor], inputs: Sequence[Any]) -> bool:
    wide = copies(inputs, torch.float64)
    if case.function == "sample" and inputs[2] > 0:  # no drawn logit may be less than the least that is kept
        logits = wide[0]
        probabilities, tokens = model_peer.kept_probabilities(logits, *inputs[2:])
        least = logits.gather(1, tokens).masked_fill(probabilities == 0, math.inf).amin(1, keepdim=True)
        return bool((logits.gather(1, outputs[0].long().unsqueeze(1)) >= least).all())
    references = as_tuple(getattr(model_peer, case.function)(*wide))
    return all(relative_error(o, r.double()) <= case.tolerance for o, r in zip(outputs, references, strict=True))


def measure(case: Case, runs: dict[str, Callable[..., Any]], turn_ms: float) -> tuple[dict[str, Any], int]:
    """Each contender's microseconds, or a word on why it has none; and the bytes that must move."""
    torch.cuda.empty_cache()
    sets = [case.inputs()]
    # Logits fresh from a product are in the L2 cache, so small batches need not leave it.
    sets += [case.inputs() for _ in range(min(7, max(1, COLD_BYTES // size_in_bytes(*sets[0]))))]
    verdicts, moved = {}, 0
    for name, run in runs.items():
        try:
            outputs = as_tuple(run(*copies(sets[0])))
            moved = size_in_bytes(*outputs, *sets[0])
            if not is_right(case, outputs, sets[0]):
                verdicts[name] = "WRONG"
        except Exception as failure:
            print(f"{name}: {case.function} {case.label}: {str(failure)[-400:]}")
            verdicts[name] = "FAILED"
    times = race({name: run for name, run in runs.items() if name not in verdicts}, sets, turn_ms)
    return {**verdicts, **{name: round(time, 1) for name, time in times.items()}}, moved


def copy_rate(turn_ms: float) -> float:
    """In bytes for each microsecond, of the faster of PyTorch's copy and ours."""
    sets = [(randn(BF16, 1 << 26),) for _ in range(2)]
    ours.copy(*sets[0])
    return 2 * size_in_bytes(*sets[0]) / min(race({"eager": torch.clone, "ours": ours.copy}, sets, turn_ms).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="regular expression that picks cases")
    parser.add_argument("--compile", action="store_true", help="add torch.compile, which takes seconds for each case")
    parser.add_argument("--turn-ms", type=float, default=TURN_MS)
    options = parser.parse_args()
    rate = copy_rate(options.turn_ms)
    print(f"{torch.cuda.get_device_name()}: a copy moves {rate / 1000:.0f} GB/s")
    print(f"{'':44}{'eager':>10}{'compiled':>10}{'ours':>10}{'of a copy':>10}")
    verdicts = []
    for case in cases():
        title = f"{case.function} {case.label}"
        if not re.search(options.only, title):
            continue
        runs = {"eager": getattr(model_peer, case.function), "ours": getattr(model_ours, case.function)}
        if options.compile:
            torch.compiler.reset()
            runs["compiled"] = torch.compile(runs["eager"], dynamic=False)
        times, moved = measure(case, runs, options.turn_ms)
        verdicts.append(isinstance(times["ours"], float))
        share = f"{moved / times['ours'] / rate:.2f}" if verdicts[-1] else ""
        cells = "".join(f"{times.get(name, ''):>10}" for name in ("eager", "compiled", "ours"))
        print(f"{title:44}{cells}{share:>10}", flush=True)
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
