"""The steps of a model, sampling and training in PyTorch. On float64 inputs they are the reference.

They take PyTorch's fused kernel where it has one, and are written so that torch.compile can fuse the others.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5
FP8_SCALE = 0.02


def wide(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, EPSILON)


def add_rms_norm(residual: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    return rms_norm(residual.add_(x), weight), residual


def rope(x: Tensor, positions: Tensor, table: Tensor, adjacent: bool = False) -> Tensor:
    cos, sin = table[positions].unsqueeze(1).chunk(2, -1)
    a, b = (x[..., 0::2], x[..., 1::2]) if adjacent else x.chunk(2, -1)
    turned = [(a * cos - b * sin).to(x.dtype), (a * sin + b * cos).to(x.dtype)]
    return torch.stack(turned, -1).flatten(-2) if adjacent else torch.cat(turned, -1)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate) * up


def gelu(x: Tensor, tanh: bool) -> Tensor:
    return F.gelu(x, approximate="tanh" if tanh else "none")


def embedding(table: Tensor, tokens: Tensor) -> Tensor:
    return F.embedding(tokens, table)


def quantize_fp8(x: Tensor, by_row: bool) -> tuple[Tensor, ...]:
    scales = wide(x.abs().amax(1, keepdim=True)) / 448 if by_row else FP8_SCALE
    out = (wide(x) / scales).clamp(-448, 448)
    if x.dtype != torch.float64:
        out = out.to(torch.float8_e4m3fn)
    return (out, scales.squeeze(1)) if isinstance(scales, Tensor) else (out,)


def kept_probabilities(logits: Tensor, temperature: float, top_k: int, top_p: float) -> tuple[Tensor, Tensor]:
    """The likeliest tokens' probabilities, with 0 for those that top_p leaves out; and those tokens."""
    values, tokens = logits.topk(top_k) if top_k else logits.sort(descending=True, stable=True)
    probabilities = (wide(values) / temperature).softmax(1)
    return probabilities * (probabilities.cumsum(1) - probabilities < top_p), tokens


def sample(logits: Tensor, steps: Tensor, temperature: float, top_k: int, top_p: float) -> Tensor:
    def draw(weights: Tensor) -> Tensor:  # torch.multinomial, less its checks
        return (weights / torch.empty_like(weights).exponential_()).argmax(1)

    if temperature == 0:
        return logits.argmax(1)
    if top_k == 0 and top_p == 1:
        return draw((wide(logits) / temperature).softmax(1))
    probabilities, tokens = kept_probabilities(logits, temperature, top_k, top_p)
    return tokens.gather(1, draw(probabilities).unsqueeze(1)).squeeze(1)


def rms_norm_backward(d_out: Tensor, x: Tensor, weight: Tensor, _mean: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    """The peer is given the forward pass's statistics, which ours computes again."""
    return torch.ops.aten._fused_rms_norm_backward(d_out, x, weight.shape, scale, weight, [True, True])


def layer_norm_backward(d_out: Tensor, x: Tensor, weight: Tensor, mean: Tensor, scale: Tensor) -> tuple[Tensor, ...]:
    return torch.ops.aten.native_layer_norm_backward(d_out, x, weight.shape, mean, scale, weight, weight, [True] * 3)


def cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    log_probabilities = logits.log_softmax(1, dtype=wide(logits[:0]).dtype)
    is_target = torch.arange(logits.shape[1], device=logits.device) == targets.unsqueeze(1)
    losses = -log_probabilities.gather(1, targets.long().unsqueeze(1)).squeeze(1)
    return (log_probabilities.exp() - is_target.to(logits.dtype)).to(logits.dtype), losses


def adamw(parameters: Tensor, mean: Tensor, mean_square: Tensor, gradient: Tensor, step: Tensor) -> tuple[Tensor, ...]:
    torch._fused_adamw_(
        [parameters], [gradient], [mean], [mean_square], [], [step.float()],
        lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0.01, eps=1e-8, amsgrad=False, maximize=False,
    )  # fmt: skip
    return parameters, mean, mean_square
