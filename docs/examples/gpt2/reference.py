"""GPT-2 in PyTorch, with the names of Hugging Face's checkpoints, and its tensors in the order of model.h."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]


class Sizes(NamedTuple):
    layers: int = 12
    width: int = 768
    heads: int = 12
    vocabulary: int = 50257
    context: int = 1024


def shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    width = sizes.width
    every: dict[str, tuple[int, ...]] = {"wte.weight": (sizes.vocabulary, width), "wpe.weight": (sizes.context, width)}
    parts: dict[str, tuple[int, ...]] = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    modules = {f"h.{layer}.{part}": shape for layer in range(sizes.layers) for part, shape in parts.items()}
    for name, shape in (modules | {"ln_f": (width,)}).items():
        every |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return dict(sorted(every.items(), key=lambda item: -len(item[1])))


def random_weights(sizes: Sizes, seed: int) -> Weights:
    """In f32, with values that bf16 holds."""
    generator = torch.Generator().manual_seed(seed)
    weights = {name: 0.02 * torch.randn(shape, generator=generator) for name, shape in shapes(sizes).items()}
    return {name: (x + ("ln_" in name and "weight" in name)).bfloat16().float() for name, x in weights.items()}


def flatten(weights: Weights, sizes: Sizes) -> Tensor:
    padded = weights | {"wte.weight": functional.pad(weights["wte.weight"], (0, 0, 0, -sizes.vocabulary % 64))}
    return torch.cat([padded[name].flatten() for name in shapes(sizes)])


def loss(weights: Weights, tokens: Tensor, targets: Tensor, sizes: Sizes) -> Tensor:
    def norm(name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, (sizes.width,), weights[f"{name}.weight"], weights[f"{name}.bias"])

    def linear(name: str, x: Tensor) -> Tensor:
        return functional.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    x = functional.embedding(tokens, weights["wte.weight"]) + weights["wpe.weight"][: tokens.shape[1]]
    for at in (f"h.{layer}" for layer in range(sizes.layers)):
        qkv = linear(f"{at}.attn.c_attn", norm(f"{at}.ln_1", x)).unflatten(2, (3, sizes.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(f"{at}.attn.c_proj", attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(linear(f"{at}.mlp.c_fc", norm(f"{at}.ln_2", x)), approximate="tanh")
        x = x + linear(f"{at}.mlp.c_proj", hidden)
    logits = functional.linear(norm("ln_f", x), weights["wte.weight"])
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
