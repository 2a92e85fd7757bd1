"""The workloads through PyTorch: its own kernels, cuBLAS for products and cuDNN for attention."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def copy(x: Tensor) -> Tensor:
    """The ceiling for memory-bound work."""
    return x.clone()


def relu_add(x: Tensor, y: Tensor) -> Tensor:
    return torch.relu(x + y)


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, 1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[1:], weight, bias)


def masked_mean(x: Tensor, keep: Tensor) -> Tensor:
    return (x * keep).sum(1) / keep.sum(1).clamp(min=1)


def cumsum(x: Tensor) -> Tensor:
    return torch.cumsum(x, 1)


def transpose(x: Tensor) -> Tensor:
    return x.T.contiguous()


@functools.cache
def unit_scale() -> Tensor:
    return torch.ones((), device="cuda")


def matmul(a: Tensor, b: Tensor, fast: bool = True) -> Tensor:
    if a.element_size() == 1:
        return torch._scaled_mm(a, b.T, unit_scale(), unit_scale(), out_dtype=torch.bfloat16, use_fast_accum=fast)
    torch.backends.cuda.matmul.allow_tf32 = True
    return a @ b.T


linear = plain_matmul = matmul
matmul_accurate = functools.partial(matmul, fast=False)
batched_matmul = torch.bmm


def matmul_bias_gelu(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    """One kernel of cuBLASLt, whose GELU is the one with tanh."""
    if a.dtype == torch.float64:
        return F.gelu(F.linear(a, b, bias), approximate="tanh")
    return torch._addmm_activation(bias, a, b.T, use_gelu=True)


def sgemm(a: Tensor, b: Tensor) -> Tensor:
    torch.backends.cuda.matmul.allow_tf32 = False
    return a @ b


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    with sdpa_kernel(SDPBackend.MATH if q.dtype == torch.float64 else SDPBackend.CUDNN_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)
