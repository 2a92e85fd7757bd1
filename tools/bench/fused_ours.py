"""Our side of fused_kernels.py. As in fused_peer.py, a function takes a workload's inputs and returns the call to time.

Each also takes the fields of tw::kernels::Config as keywords.
"""

from collections.abc import Callable

import torch
from shim import launch
from torch import Tensor

Call = Callable[[], Tensor | tuple[Tensor, ...]]


def attention_backward(d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, causal: bool, **config: int) -> Call:
    out, lse = torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)
    launch("attention_with_lse", out, lse, q, k, v, causal=causal)

    def run() -> tuple[Tensor, ...]:
        gradients = tuple(torch.empty_like(x) for x in (q, k, v))
        launch("attention_backward", *gradients, d_out, out, lse, q, k, v, causal=causal, **config)
        return gradients

    return run


def packed_attention_backward(d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, starts: Tensor, **config: int) -> Call:
    """Causal."""
    out, lse = torch.empty_like(q), q.new_empty(q.shape[1], len(q), dtype=torch.float32)
    launch("packed_attention_with_lse", out, lse, q, k, v, (starts, starts), causal=True)

    def run() -> tuple[Tensor, ...]:
        gradients = tuple(torch.empty_like(x) for x in (q, k, v))
        launch(
            "packed_attention_backward", *gradients, d_out, out, lse, q, k, v, (starts, starts), causal=True, **config
        )
        return gradients

    return run


def matmul_block_scaled(a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, **config: int) -> Call:
    shape = len(a), b.shape[1]
    return lambda: launch(
        "matmul_block_scaled", a.new_empty(shape, dtype=torch.bfloat16), a, b, a_scales, b_scales, **config
    )


def grouped_matmul_block_scaled(
    a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, starts: Tensor, **config: int
) -> Call:
    def run() -> Tensor:
        out = a.new_empty(len(a), b.shape[2], dtype=torch.bfloat16)
        return launch(
            "grouped_matmul_block_scaled", out, a, b, a_scales, b_scales, (starts, None, None, None), **config
        )

    return run


def quantized_matmul(blocks: Tensor, x: Tensor, **config: int) -> Call:
    return lambda: launch("quantized_matmul", x.new_empty(len(x), len(blocks)), blocks, x, **config)


def mla_decode(
    q: Tensor, cache: Tensor, table: Tensor, lengths: Tensor, latent_size: int, scale: float, **config: int
) -> Call:
    shape = *q.shape[:2], latent_size
    keys = cache.unsqueeze(1)
    paged = keys, keys.narrow(3, 0, latent_size), table
    return lambda: launch("paged_attention", q.new_empty(shape), q, paged, lengths, scale=scale, **config)


def routed_matmul(
    a: Tensor, b: Tensor, starts: Tensor, a_rows: Tensor, c_rows: Tensor, weights: Tensor, **config: int
) -> Call:
    routing = starts, a_rows, c_rows, weights
    return lambda: launch("routed_matmul", a.new_empty(len(c_rows), b.shape[2]), a, b, routing, **config)


def gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, state: Tensor, **config: int) -> Call:
    def run() -> tuple[Tensor, ...]:
        out, final_state = torch.empty_like(v), torch.empty_like(state)
        launch("gated_delta_rule", out, q, k, v, g, beta, initial_state=state, final_state=final_state, **config)
        return out, final_state

    return run
