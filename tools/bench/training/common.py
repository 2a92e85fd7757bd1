"""What the benchmarks of training share."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tilewright as tw
import torch
import torch._functorch.config
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parents[1]))
import measuring  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def start(description: str | None, has_cases: bool = True) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if has_cases:
        parser.add_argument("--only", type=re.compile, default="", help="regular expression that picks cases")
    parser.add_argument("--check", action="store_true", help="check small sizes and time nothing; needs no GPU")
    options = parser.parse_args()
    if not options.check and DEVICE == "cpu":
        parser.error("timing needs a GPU; --check does not")
    if not options.check:
        # A backward pass runs on the stream of its forward pass.
        torch.cuda.set_stream(measuring.capture_stream())
    torch.manual_seed(0)
    return options


def load(*names: str) -> tw.Module:
    return tw.load(Path(__file__).with_name("kernels.cpp"), *names, flags=["-O0"])


def randn(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE).bfloat16()


def backward_of(function: Callable[..., Tensor], inputs: Sequence[Tensor], d_out: Tensor) -> Callable[[], Any]:
    """Runs the forward pass now, and returns the backward pass, which can run many times."""
    torch._functorch.config.donated_buffer = False
    leaves = [x.detach().requires_grad_() for x in inputs]
    out = function(*leaves)
    return lambda: torch.autograd.grad(out, leaves, d_out, retain_graph=True)


def check(name: str, gradients: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    for number, (actual, exact) in enumerate(zip(gradients, expected, strict=True)):
        if not (error := measuring.relative_error(actual, exact)) < 1e-2:
            sys.exit(f"{name}: gradient {number} has a relative error of {error:.3g}")


def report(name: str, runs: dict[str, Callable[[], Any]], turn_ms: float = measuring.TURN_MS) -> None:
    """The first is ours. The arrays must be far larger than the L2 cache."""
    (_, ours), *peers = measuring.race(runs, [()], turn_ms).items()
    print(
        f"{name}: {ours:.1f} us" + "".join(f"; {peer} {us:.1f} us, {us / ours:.2f}x" for peer, us in peers), flush=True
    )
