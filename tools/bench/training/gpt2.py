"""Trains GPT-2 124M from seeded random weights with the example and with PyTorch, and times a step of each.

Both compute in bf16, clip the gradient, and update f32 masters. PyTorch has its fused AdamW,
cuDNN's attention, and torch.compile's max-autotune. Each step is timed as one CUDA graph.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import tilewright as tw
import torch
from common import DEVICE, report, start
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

EXAMPLE = Path(__file__).parents[3] / "docs/examples/gpt2"
sys.path.insert(0, str(EXAMPLE))
import reference  # noqa: E402

RATE, BETAS, EPSILON, DECAY, MAX_NORM = 3e-4, (0.9, 0.95), 1e-8, 0.1, 1.0
Step = Callable[[], Tensor]


def our_step(weights: reference.Weights, tokens: Tensor, targets: Tensor, sizes: reference.Sizes) -> Step:
    example = tw.load(EXAMPLE / "binding.cpp", "loss_and_gradients", "update", flags=["-O0"])
    masters = reference.flatten(weights, sizes).to(DEVICE)
    flat, gradients, losses = masters.bfloat16(), masters.bfloat16(), torch.empty(tokens.numel(), device=DEVICE)
    settings = torch.tensor([[RATE, *BETAS, EPSILON, decay, MAX_NORM] for decay in (DECAY, 0)], dtype=torch.float64)
    steps = torch.zeros(2, 1, dtype=torch.int64, device=DEVICE)
    state = (
        masters,
        torch.zeros_like(masters),
        torch.zeros_like(masters),
        masters.new_zeros(1),
        steps,
        settings.to(DEVICE),
    )

    def step() -> Tensor:
        ids = (each.flatten().int() for each in (tokens, targets))
        example.loss_and_gradients(losses, gradients, flat, *ids, tokens.shape[1], tuple(sizes))
        example.update(flat, gradients, state, tuple(sizes))
        return losses.mean()

    return step


def pytorch_step(weights: reference.Weights, tokens: Tensor, targets: Tensor, sizes: reference.Sizes) -> Step:
    masters = {name: x.to(DEVICE, copy=True).requires_grad_() for name, x in weights.items()}
    groups = [
        {"params": [x for x in masters.values() if x.dim() == rank], "weight_decay": decay}
        for rank, decay in ((2, DECAY), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, RATE, BETAS, EPSILON, fused=True, capturable=DEVICE == "cuda")

    def loss_of(given: reference.Weights) -> Tensor:
        with torch.autocast(DEVICE, torch.bfloat16):
            return reference.loss({name: x.bfloat16() for name, x in given.items()}, tokens, targets, sizes)

    if DEVICE == "cuda":
        compiled = torch.compile(loss_of, fullgraph=True, mode="max-autotune-no-cudagraphs")
    else:
        compiled = torch.compile(loss_of, fullgraph=True, backend="aot_eager")

    def step() -> Tensor:
        optimizer.zero_grad()
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if DEVICE == "cuda" else SDPBackend.MATH):
            loss = compiled(masters)
            loss.backward()
        torch.nn.utils.clip_grad_norm_(masters.values(), MAX_NORM)
        optimizer.step()
        return loss.detach()

    return step


def main() -> None:
    small = start(__doc__, has_cases=False).check
    sizes, batch = (reference.Sizes(2, 64, 2, 128, 16), 2) if small else (reference.Sizes(vocabulary=50304), 16)
    weights = reference.random_weights(sizes, 0)
    tokens, targets = (torch.empty(batch, sizes.context, dtype=torch.int64, device=DEVICE) for _ in range(2))
    ours, peer = our_step(weights, tokens, targets, sizes), pytorch_step(weights, tokens, targets, sizes)
    have_parted = False
    for number in range(1, 6 if small else 21):
        # Low tokens are likelier, so that there is something to learn.
        text = (torch.rand(batch, sizes.context + 1) ** 4 * sizes.vocabulary).long()
        tokens.copy_(text[:, :-1])
        targets.copy_(text[:, 1:])
        loss, expected = ours().item(), peer().item()
        print(f"step {number}: loss {loss:.4f}, PyTorch's {expected:.4f}", flush=True)
        have_parted |= not abs(loss - expected) < 0.02
    if not small:
        # A turn has several steps, so that the launch of a graph overlaps the step before it.
        report(f"a step of {batch} x {sizes.context}", {"ours": ours, "PyTorch": peer}, turn_ms=300)
    if have_parted:
        sys.exit("the losses have parted")


if __name__ == "__main__":
    main()
