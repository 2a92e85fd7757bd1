"""Tutorial 8: a Triton kernel, from PyTorch to C. 8_triton.md is the text. It writes into the folder it is given."""

import sys

import tilewright.triton
import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128}, num_warps=8)], key=["n", "k"])
@triton.jit
def linear_relu(y, x, w, m, n, k, BLOCK: tl.constexpr):
    rows = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    columns = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for first in range(0, k, 32):
        depth = first + tl.arange(0, 32)
        a = tl.load(x + rows * k + depth[None, :], mask=(rows < m) & (depth[None, :] < k), other=0)
        b = tl.load(w + depth[:, None] * n + columns, mask=(depth[:, None] < k) & (columns < n), other=0)
        total = tl.dot(a, b, total)
    tl.store(y + rows * n + columns, tl.maximum(total, 0), mask=(rows < m) & (columns < n))


def layer(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    (m, k), n = x.shape, w.shape[1]
    y = x.new_empty(m, n)
    linear_relu[lambda config: (triton.cdiv(m, config["BLOCK"]), triton.cdiv(n, config["BLOCK"]))](y, x, w, m, n, k)
    return y


device = "cuda" if torch.cuda.is_available() else "cpu"
x, w = torch.randn(80, 256, device=device), torch.randn(256, 128, device=device) / 16

tilewright.triton.enable(device="sim")
with tilewright.triton.access_report() as report:
    layer(x.cpu(), w.cpu())
print(report)

tilewright.triton.enable()
with tilewright.triton.export(sys.argv[1], linear_relu):
    y = layer(x, w)
torch.testing.assert_close(y, (x @ w).relu(), rtol=1e-2, atol=1e-2)
