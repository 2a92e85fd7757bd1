"""The functions of model_peer.py through the kernel library. Keywords are fields of tw::kernels::Config."""

from typing import Any

import torch
from model_peer import FP8_SCALE
from shim import launch
from torch import Tensor


def _floats(like: Tensor, count: int) -> Tensor:
    return like.new_empty(count, dtype=torch.float32)


def rms_norm(x: Tensor, weight: Tensor, **config: Any) -> Tensor:
    return launch("rms_norm", x.new_empty(x.shape), x, weight, **config)


def add_rms_norm(residual: Tensor, x: Tensor, weight: Tensor, **config: Any) -> tuple[Tensor, ...]:
    return launch("add_rms_norm", x.new_empty(x.shape), residual, x, weight, **config), residual


def rope(x: Tensor, positions: Tensor, table: Tensor, adjacent: bool, **config: Any) -> Tensor:
    return launch("rope", x.new_empty(x.shape), x, positions, table, numbers=[adjacent], **config)


def swiglu(gate: Tensor, up: Tensor, **config: Any) -> Tensor:
    return launch("swiglu", gate.new_empty(gate.shape), gate, up, **config)


def gelu(x: Tensor, tanh: bool, **config: Any) -> Tensor:
    return launch("gelu", x.new_empty(x.shape), x, numbers=[tanh], **config)


def embedding(table: Tensor, tokens: Tensor, **config: Any) -> Tensor:
    return launch("embedding", table.new_empty(len(tokens), table.shape[1]), table, tokens, **config)


def quantize_fp8(x: Tensor, by_row: bool, **config: Any) -> tuple[Tensor, ...]:
    out, scales = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), _floats(x, len(x)) if by_row else None
    launch("quantize_fp8", out, scales, x, numbers=[FP8_SCALE], **config)
    return (out,) if scales is None else (out, scales)


def sample(logits: Tensor, steps: Tensor, *settings: float, **config: Any) -> Tensor:
    return launch("sample", torch.empty_like(steps), logits, steps, numbers=settings, **config)


def rms_norm_backward(d_out: Tensor, x: Tensor, weight: Tensor, *_: Tensor, **config: Any) -> tuple[Tensor, ...]:
    gradients = x.new_empty(x.shape), _floats(x, len(weight))
    launch("rms_norm_backward", *gradients, d_out, x, weight, **config)
    return gradients


def layer_norm_backward(d_out: Tensor, x: Tensor, weight: Tensor, *_: Tensor, **config: Any) -> tuple[Tensor, ...]:
    gradients = x.new_empty(x.shape), _floats(x, len(weight)), _floats(x, len(weight))
    launch("layer_norm_backward", *gradients, d_out, x, weight, **config)
    return gradients


def cross_entropy(logits: Tensor, targets: Tensor, **config: Any) -> tuple[Tensor, ...]:
    results = logits.new_empty(logits.shape), _floats(logits, len(logits))
    launch("cross_entropy", *results, logits, targets, **config)
    return results


def adamw(
    parameters: Tensor, mean: Tensor, mean_square: Tensor, gradient: Tensor, _step: Tensor, **config: Any
) -> tuple[Tensor, ...]:
    launch("adamw", parameters, mean, mean_square, gradient, **config)
    return parameters, mean, mean_square
