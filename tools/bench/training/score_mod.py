"""Times causal attention's backward pass with ALiBi and with soft capping beside FlexAttention's, in bf16."""

from typing import Any

import torch
from common import DEVICE, backward_of, check, load, randn, report, start
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

KERNELS = load("attention", "attention_backward")


def title_of(name: str, *sizes: int) -> str:
    return f"{name} {' x '.join(map(str, sizes))}"


def compare(name: str, batch: int, heads: int, length: int, size: int, checks: bool) -> None:
    q, k, v, d_out = (randn(batch, heads, length, size) for _ in range(4))
    slopes = 2 ** (-8 * torch.arange(1, heads + 1, device=DEVICE) / heads)

    def score_mod(score: Tensor, sequence: Any, head: Any, query: Tensor, key: Tensor) -> Tensor:
        return score + slopes[head] * (key - query) if name == "ALiBi" else 20 * torch.tanh(score / 20)

    def first_head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        key = torch.arange(length, device=DEVICE)
        scores = score_mod(q @ k.T * size**-0.5, 0, 0, key[:, None], key)
        return scores.masked_fill(key[:, None] < key, -torch.inf).softmax(1) @ v

    out, lse, gradients = torch.empty_like(q), torch.empty(q.shape[:3], device=DEVICE), [x.clone() for x in (q, k, v)]
    bound = slopes if name == "ALiBi" else None

    def ours() -> None:
        KERNELS.attention_backward(*gradients, d_out, out, lse, q, k, v, bound)

    KERNELS.attention(out, lse, q, k, v, bound)
    ours()
    expected = backward_of(first_head, [x[0, 0].double() for x in (q, k, v)], d_out[0, 0].double())()
    check(name, [x[0, 0] for x in gradients], expected)
    if checks:
        return print(f"{name}: right")
    mask = create_block_mask(lambda sequence, head, query, key: query >= key, None, None, length, length)
    flex = torch.compile(flex_attention, dynamic=False, mode="max-autotune-no-cudagraphs")
    peer = backward_of(lambda *inputs: flex(*inputs, score_mod, mask), [q, k, v], d_out)
    check(f"FlexAttention with {name}", [x[0, 0] for x in peer()], expected)
    report(title_of(name, batch, heads, length, size), {"ours": ours, "FlexAttention": peer})


if __name__ == "__main__":
    options = start(__doc__)
    for variant in "ALiBi", "soft capping":
        for sizes in [(1, 2, 72, 32)] if options.check else [(4, 32, 4096, 64), (4, 16, 4096, 128)]:
            if options.only.search(title_of(variant, *sizes)):
                compare(variant, *sizes, options.check)
