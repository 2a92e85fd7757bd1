"""Times derived backward kernels beside the library's hand-written ones and torch.compile's, in bf16."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

import tilewright as tw
import torch
from common import backward_of, check, load, randn, report, start
from tilewright.torch import kernel_op
from torch import Tensor
from torch.nn import functional

KERNELS = load("softmax", "rms_norm", "layer_norm", "swiglu", "linear_gelu")


def by_rows(x: Tensor, *rest: Any) -> int:
    return x.shape[0]


def by_tiles(a: Tensor, b: Tensor, bias: Tensor) -> int:
    return tw.ceil_div(a.shape[0], 128) * tw.ceil_div(b.shape[1], 256)


@kernel_op("bench::softmax", KERNELS.softmax, grid=by_rows)
def softmax(x: Tensor, width: int) -> Tensor:
    return torch.empty_like(x)


@kernel_op("bench::rms_norm", KERNELS.rms_norm, grid=by_rows)
def rms_norm(x: Tensor, weight: Tensor, width: int) -> Tensor:
    return torch.empty_like(x)


@kernel_op("bench::layer_norm", KERNELS.layer_norm, grid=by_rows)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, width: int) -> Tensor:
    return torch.empty_like(x)


@kernel_op("bench::swiglu", KERNELS.swiglu, grid=by_rows)
def swiglu(gate: Tensor, up: Tensor, width: int) -> Tensor:
    return torch.empty_like(gate)


@kernel_op("bench::linear_gelu", KERNELS.linear_gelu, grid=by_tiles, saved=[1], warps=8)
def linear_gelu(a: Tensor, b: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    return a.new_empty(a.shape[0], b.shape[1]), a.new_empty(a.shape[0], b.shape[1])


def compare(rows: int, cols: int, options: Namespace) -> None:
    x, y, d_out, weight, bias = randn(rows, cols), randn(rows, cols), randn(rows, cols), randn(cols), randn(cols)
    d_x, d_weight, d_bias = torch.empty_like(x), weight.float(), bias.float()
    by_hand: dict[str, tuple[Callable[[], None], list[Tensor]]] = {
        "rms_norm": (lambda: tw.kernels.rms_norm_backward(d_x, d_weight, d_out, x, weight), [d_x, d_weight]),
        "layer_norm": (
            lambda: tw.kernels.layer_norm_backward(d_x, d_weight, d_bias, d_out, x, weight),
            [d_x, d_weight, d_bias],
        ),
    }

    def case(name: str, ours: Callable[..., Tensor], peer: Callable[..., Tensor], inputs: Sequence[Tensor]) -> None:
        if not options.only.search(title := f"{name} {rows} x {cols}"):
            return
        runs = {"derived": backward_of(ours, inputs, d_out)}
        expected = backward_of(peer, [each.double() for each in inputs], d_out.double())()
        check(name, runs["derived"](), expected)
        if name in by_hand:
            runs["by hand"], gradients = by_hand[name]
            runs["by hand"]()
            check(f"{name} by hand", gradients, expected)
        if options.check:
            return print(f"{name}: right")
        compiled = torch.compile(peer, dynamic=False, mode="max-autotune-no-cudagraphs")
        runs["torch.compile"] = backward_of(compiled, inputs, d_out)
        runs["torch.compile"]()
        report(title, runs)

    case("softmax", lambda *given: softmax(*given, cols), lambda x: x.softmax(1), [x])
    case(
        "rms_norm",
        lambda *given: rms_norm(*given, cols),
        lambda x, w: functional.rms_norm(x, [cols], w, 1e-5),
        [x, weight],
    )
    case(
        "layer_norm",
        lambda *given: layer_norm(*given, cols),
        lambda x, w, b: functional.layer_norm(x, [cols], w, b),
        [x, weight, bias],
    )
    case("swiglu", lambda *given: swiglu(*given, cols), lambda gate, up: functional.silu(gate) * up, [x, y])
    case(
        "linear_gelu",
        lambda *given: linear_gelu(*given)[0],
        lambda a, b, c: functional.gelu(torch.addmm(c, a, b), approximate="tanh"),
        [x, randn(cols, cols) * cols**-0.5, bias],
    )


if __name__ == "__main__":
    options = start(__doc__)
    for sizes in [(136, 96)] if options.check else [(65536, 1024), (16384, 4096), (8192, 8192)]:
        compare(*sizes, options)
