"""Kernels over views as PyTorch ops with derived backward passes. As a program, it is one rank of a training run."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest
import tilewright as tw

torch = pytest.importorskip("torch")
from tilewright.torch import kernel_op  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@functools.cache
def kernels():
    names = "gated_norm<float>", "gated_norm<double>", "linear_tanh", "through_pointer", "from_any_type"
    return tw.load(Path(__file__).with_name("differentiable.cpp"), *names, flags=["-O0"])


@functools.cache
def gated_norm():
    @kernel_op("derived::gated_norm", kernels().gated_norm, grid=lambda x, *rest: x.shape[0], warps=1)
    def op(x: torch.Tensor, weight: torch.Tensor, epsilon: float = 1e-5, width: int = 16) -> torch.Tensor:
        return torch.empty_like(x)

    return op


def random(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=True)


def test_gradcheck_of_a_row_wise_kernel():
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(gated_norm(), (random(3, 5), random(5)))
    assert torch.autograd.gradcheck(lambda x, w: gated_norm()(x.T, w, 0.1), (random(5, 3), random(5).detach()))


@pytest.mark.parametrize("saved", [(), (1,)])
def test_gradcheck_of_a_matmul_with_two_outputs(saved):
    def grid(a, b):
        return tw.ceil_div(a.shape[0], 4), tw.ceil_div(b.shape[1], 4)

    @kernel_op(f"derived::linear{len(saved)}", kernels().linear_tanh, grid=grid, saved=saved)
    def op(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return a.new_empty(a.shape[0], b.shape[1]), a.new_empty(a.shape[0], b.shape[1])

    torch.manual_seed(0)
    assert torch.autograd.gradcheck(op, (random(5, 6), random(6, 7)), fast_mode=True)


def test_a_derived_op_compiles():
    def reference(x, weight):
        unit = x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-5)
        return unit * torch.sigmoid(unit * weight)

    op = gated_norm()
    compiled = torch.compile(lambda x, weight: op(x + 1, weight).square().sum(), fullgraph=True, dynamic=True)
    for rows in 7, 20:
        inputs = random(rows, 12, dtype=torch.float32), random(12, dtype=torch.float32)
        expected = torch.autograd.grad(reference(inputs[0] + 1, inputs[1]).square().sum(), inputs)
        torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), inputs), expected)
    torch.library.opcheck(op, inputs)


def test_a_pointer_cannot_have_a_gradient():
    @kernel_op("derived::through_pointer", kernels().through_pointer, grid=lambda x: 1)
    def op(x: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(x)

    with pytest.raises(TypeError, match="argument 2 of through_pointer needs a gradient"):
        op(random(1, dtype=torch.float32))
    with pytest.raises(TypeError, match="softmax is not one"):
        kernel_op("derived::none", tw.kernels._functions["softmax"], grid=lambda x: 1)


def test_a_kernel_with_a_view_of_void_loads_but_has_no_backward_pass():
    out = torch.zeros(4, device=DEVICE)
    kernels().from_any_type[1](out, torch.arange(4, device=DEVICE).half())
    assert out.tolist() == [0, 1, 2, 3]
    with pytest.raises(TypeError, match="from_any_type is not one"):
        kernel_op("derived::any", kernels().from_any_type, grid=lambda x: 1)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(6, 12, dtype=torch.float64)
        self.weight = torch.nn.Parameter(torch.ones(12, dtype=torch.float64))

    def forward(self, x):
        return gated_norm()(self.linear(x), self.weight)


def train(rank, ranks):
    torch.manual_seed(0)
    model = Model()
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if ranks > 1 else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in torch.randn(3, 8, 6, dtype=torch.float64):
        optimizer.zero_grad()
        (wrapped(batch.chunk(ranks)[rank]) - 1).square().mean().backward()
        optimizer.step()
    return model.state_dict()


def test_two_processes_train_as_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    expected = train(0, 1)
    ranks = [subprocess.Popen([sys.executable, __file__, str(rank), tmp_path]) for rank in range(2)]
    assert [each.wait(timeout=300) for each in ranks] == [0, 0]
    assert (expected["weight"] != 1).all()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=1e-12, atol=1e-12)


if __name__ == "__main__":
    own, folder = int(sys.argv[1]), Path(sys.argv[2])
    torch.distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=own, world_size=2)
    torch.save(train(own, 2), folder / f"{own}.pt")
    torch.distributed.destroy_process_group()
