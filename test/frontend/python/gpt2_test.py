"""The GPT-2 example's loss and gradients against PyTorch's in float64."""

import sys
from pathlib import Path

import pytest
import tilewright as tw

torch = pytest.importorskip("torch")
EXAMPLE = Path(__file__).parents[3] / "docs/examples/gpt2"
sys.path.insert(0, str(EXAMPLE))
import reference  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def pytorch_results(weights, text, sizes, dtype):
    own = {name: x.to(dtype).requires_grad_() for name, x in weights.items()}
    loss = reference.loss(own, text[:, :-1], text[:, 1:], sizes)
    return loss.item(), dict(zip(own, torch.autograd.grad(loss, list(own.values())), strict=True))


def check(weights, text, sizes):
    """Each gradient may be twice as far from float64 as PyTorch's own in bf16 is."""
    example = tw.load(EXAMPLE / "binding.cpp", "loss_and_gradients", flags=["-O0"])
    flat = reference.flatten(weights, sizes).to(DEVICE, torch.bfloat16)
    gradients, losses = torch.full_like(flat, torch.nan), torch.empty(text[:, 1:].numel(), device=DEVICE)
    tokens, targets = (part.flatten().to(DEVICE, torch.int32) for part in (text[:, :-1], text[:, 1:]))
    example.loss_and_gradients(losses, gradients, flat, tokens, targets, text.shape[1] - 1, tuple(sizes))

    loss, exact = pytorch_results(weights, text, sizes, torch.float64)
    rounded = pytorch_results(weights, text, sizes, torch.bfloat16)[1]
    assert losses.mean().item() == pytest.approx(loss, rel=5e-3)
    errors = gradients.cpu().double() - reference.flatten(exact, sizes)
    owners = reference.flatten({name: torch.full(x.shape, n) for n, (name, x) in enumerate(exact.items())}, sizes)
    for number, name in enumerate(exact):
        error, allowed = errors[owners == number].norm(), 2 * (rounded[name].double() - exact[name]).norm()
        print(f"{name}: {error / exact[name].norm():.4f}, PyTorch in bf16 {allowed / 2 / exact[name].norm():.4f}")
        assert error <= allowed, name


def test_random_weights():
    sizes = reference.Sizes(layers=2, width=64, heads=2, vocabulary=100, context=24)
    text = torch.randint(100, (3, 21), generator=torch.Generator().manual_seed(0))
    check(reference.random_weights(sizes, 0), text, sizes)


def test_the_public_weights():
    """The first layer, and the first 512 tokens of the vocabulary."""
    hub, safetensors = pytest.importorskip("huggingface_hub"), pytest.importorskip("safetensors")
    sizes = reference.Sizes(layers=1, vocabulary=512, context=16)
    with safetensors.safe_open(hub.hf_hub_download("openai-community/gpt2", "model.safetensors"), "pt") as file:
        shapes = reference.shapes(sizes)
        weights = {name: file.get_tensor(name)[: shape[0]].bfloat16().float() for name, shape in shapes.items()}
    check(weights, torch.randint(512, (1, 17), generator=torch.Generator().manual_seed(0)), sizes)
