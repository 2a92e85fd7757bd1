"""A sample of liger-kernel's and fla-core's operators, forward and backward, against plain PyTorch."""

import pytest
import torch
import torch.nn.functional as F


def check(ours, plain, *inputs, tolerance=2e-2):
    """Compares the result and each gradient, by norm."""
    given = [each.clone().requires_grad_(each.is_floating_point()) for each in inputs]
    exact = [each.double().requires_grad_() if each.is_floating_point() else each for each in inputs]
    result, expected = ours(*given), plain(*exact)
    pairs = [(result.detach().clone(), expected)]
    gradient = torch.randn_like(result)
    expected.backward(gradient.double())
    result.backward(gradient)
    pairs += [(a.grad, b.grad) for a, b in zip(given, exact, strict=True) if a.requires_grad]
    assert max(((a - b).norm() / b.norm()).nan_to_num(1).item() for a, b in pairs) < tolerance


@pytest.fixture
def liger():
    return pytest.importorskip("liger_kernel.ops")


def test_liger_norms(liger, device):
    x, weight, bias = torch.randn(6, 300, device=device), *torch.randn(2, 300, device=device)
    norm = liger.LigerRMSNormFunction.apply
    check(lambda x, w: norm(x, w, 1e-6), lambda x, w: F.rms_norm(x, [300], w, 1e-6), x, weight, tolerance=1e-5)
    norm = liger.LigerLayerNormFunction.apply
    check(lambda *a: norm(*a, 1e-5), lambda x, w, b: F.layer_norm(x, [300], w, b), x, weight, bias, tolerance=1e-5)
    norm, inputs = liger.LigerGroupNormFunction.apply, (x.view(2, 6, 150), weight[:6], bias[:6])
    check(lambda *a: norm(*a, 6, 2, 1e-5), lambda x, w, b: F.group_norm(x, 2, w, b), *inputs, tolerance=1e-5)


def test_liger_activations_and_losses(liger, device):
    a, b = torch.randn(2, 4, 1000, device=device).bfloat16()
    check(liger.LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, a, b)
    check(liger.LigerGELUMulFunction.apply, lambda a, b: F.gelu(a, approximate="tanh") * b, a, b)
    check(liger.LigerSoftmaxFunction.apply, lambda a: a.softmax(-1), a)
    labels = torch.tensor([3, -100, 999, 0], device=device)
    loss = liger.LigerCrossEntropyFunction.apply
    check(lambda x, y: loss(x * 1, y, None)[0], F.cross_entropy, a.float(), labels, tolerance=1e-5)


def recurrence(q, k, v, decay, beta=None):
    """Linear attention, one token at a time. With `beta` it is the delta rule."""
    state, outputs = torch.zeros(*k[:, 0].shape, v.shape[-1], dtype=q.dtype, device=q.device), []
    for t in range(q.shape[1]):
        state = state * decay[:, t].exp().view(*state.shape[:2], -1, 1)
        new = v[:, t] if beta is None else beta[:, t, :, None] * (v[:, t] - (k[:, t, ..., None] * state).sum(-2))
        state = state + k[:, t, ..., None] * new[..., None, :]
        outputs.append((q[:, t, ..., None] * state).sum(-2) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 1)


@pytest.mark.parametrize("name", ["chunk_simple_gla", "fused_recurrent_gla", "chunk_gla", "chunk_gated_delta_rule"])
def test_fla(name, device, monkeypatch):
    operator = getattr(pytest.importorskip("fla.ops"), name)
    # fla refuses one kernel on Hopper, for a fault of Triton's own code generation.
    monkeypatch.setattr("fla.ops.common.chunk_o.TRITON_ABOVE_3_7_1", True)
    if device == "cuda":
        monkeypatch.setattr("triton.runtime.Autotuner.prune_configs", lambda self, _: self.configs[-1:])
    q, k, v = F.normalize(torch.randn(3, 1, 80, 2, 64, device=device), dim=-1).bfloat16()
    decay = F.logsigmoid(torch.randn(1, 80, 2, 64, device=device)) / 16
    inputs = [q, k, v, decay if name in ("fused_recurrent_gla", "chunk_gla") else decay[..., 0].contiguous()]
    if "delta" in name:
        inputs.append(torch.rand(1, 80, 2, device=device).bfloat16())
    check(lambda *arguments: operator(*arguments)[0], recurrence, *inputs)
