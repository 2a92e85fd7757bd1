"""Tutorial 6: deployment. 6_deployment.md is the text."""

from pathlib import Path

import tilewright as tw
import torch
from tilewright.torch import custom_op

module = tw.load(Path(__file__).parent / "../examples/bundle/kernels.cpp", "axpy")


def axpy_backward(grad: torch.Tensor, a: float) -> tuple[torch.Tensor, torch.Tensor]:
    return a * grad, grad.clone()


@custom_op("tutorial::axpy", backward=axpy_backward)
def axpy(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if x.shape != y.shape:
        raise ValueError("x and y must have one shape")
    out = y.clone(memory_format=torch.contiguous_format)
    module.axpy[tw.ceil_div(out.numel(), 2048)](out, x.contiguous(), a, out.numel(), 2048, warps=8)
    return out


device = "cuda" if torch.cuda.is_available() else "cpu"
x, y = (torch.randn(30, 100, device=device, requires_grad=True) for _ in range(2))
loss = torch.compile(lambda: axpy(3.0, x, y).square().sum(), fullgraph=True)()
expected = (3 * x + y).square().sum()
torch.testing.assert_close(loss, expected)
torch.testing.assert_close(*(torch.autograd.grad(each, (x, y)) for each in (loss, expected)), rtol=1e-5, atol=1e-4)
print("the value and both gradients are right")
