"""The operators of liger-kernel and fla-core that judge the Triton importer. Each runs forward and backward."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F


@dataclass(frozen=True)
class Sizes:
    device: str = "cuda"
    batch: int = 4
    tokens: int = 2048
    heads: int = 16
    head: int = 128
    rows: int = 8192
    hidden: int = 4096
    vocabulary: int = 32000

    def random(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=self.device)


def _run(function: Callable[..., Any], *arguments: Any, backward: bool = True, **keywords: Any) -> None:
    for each in (*arguments, *keywords.values()):
        if backward and isinstance(each, torch.Tensor) and each.is_floating_point():
            each.requires_grad_()
    results = function(*arguments, **keywords)
    results = results if isinstance(results, tuple) else (results,)
    outputs = [each for each in results if isinstance(each, torch.Tensor) and each.requires_grad]
    if backward:
        torch.autograd.backward(outputs, [torch.randn_like(each) for each in outputs])


def _liger(module: str, name: str, make: Callable[[Sizes], tuple[Any, ...]], sizes: Sizes) -> None:
    _run(getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name).apply, *make(sizes))


def _activations(s: Sizes) -> torch.Tensor:
    return s.random(s.rows, s.hidden)


def _logits(s: Sizes) -> torch.Tensor:
    return s.random(s.rows // 4, s.vocabulary)


def _labels(s: Sizes) -> torch.Tensor:
    return torch.randint(s.vocabulary, (s.rows // 4,), device=s.device)


def _rotated(s: Sizes) -> tuple[torch.Tensor, ...]:
    q, k = (s.random(s.batch, s.tokens, heads, s.head).transpose(1, 2) for heads in (2 * s.heads, s.heads // 2))
    angles = s.random(1, s.tokens, s.head)
    return q, k, angles.cos(), angles.sin()


LIGER: dict[str, tuple[str, Callable[[Sizes], tuple[Any, ...]]]] = {
    "rms_norm": ("LigerRMSNormFunction", lambda s: (_activations(s), s.random(s.hidden), 1e-6)),
    "layer_norm": ("LigerLayerNormFunction", lambda s: (_activations(s), s.random(s.hidden), s.random(s.hidden), 1e-6)),
    "group_norm": (
        "LigerGroupNormFunction",
        lambda s: (s.random(s.rows // 128, 128, s.hidden), s.random(128), s.random(128), 128, 32, 1e-6),
    ),
    "rope": ("LigerRopeFunction", _rotated),
    "swiglu": ("LigerSiLUMulFunction", lambda s: (_activations(s), _activations(s))),
    "geglu": ("LigerGELUMulFunction", lambda s: (_activations(s), _activations(s))),
    "softmax": ("LigerSoftmaxFunction", lambda s: (_activations(s),)),
    "cross_entropy": ("LigerCrossEntropyFunction", lambda s: (_logits(s), _labels(s), None)),
    "fused_linear_cross_entropy": (
        "LigerFusedLinearCrossEntropyFunction",
        lambda s: (s.random(s.rows // 4, s.hidden), s.random(s.vocabulary, s.hidden) / 64, _labels(s)),
    ),
    "kl_div": ("LigerKLDivLossFunction", lambda s: (_logits(s).log_softmax(-1), _logits(s).softmax(-1))),
    "jsd": ("LigerJSDFunction", lambda s: (_logits(s).log_softmax(-1), _logits(s).log_softmax(-1))),
}


def _sequence(family: str, s: Sizes) -> dict[str, torch.Tensor]:
    """The inputs of one family of linear attention, in the ranges that its models give."""
    shape = (s.batch, s.tokens, s.heads, s.head)
    q, k = (F.normalize(s.random(*shape), dim=-1) for _ in range(2))
    v, beta = s.random(*shape), s.random(*shape[:3]).sigmoid()
    decay = F.logsigmoid(s.random(*shape, dtype=torch.float32)) / 16
    if family == "rwkv7":
        unit = F.normalize(s.random(*shape), dim=-1)
        return {"r": q, "w": decay.to(q.dtype), "k": k, "v": v, "a": -unit, "b": unit * s.random(*shape).sigmoid()}
    more = {
        "gla": {"g": decay},
        "simple_gla": {"g": decay[..., 0].contiguous()},
        "delta_rule": {"beta": beta},
        "gated_delta_rule": {"g": decay[..., 0].contiguous(), "beta": beta},
        "kda": {"g": decay, "beta": beta},
    }
    return {"q": q, "k": k, "v": v} | more.get(family, {})


def _fla(form: str, family: str, sizes: Sizes, backward: bool = True) -> None:
    # fla refuses one backward kernel on Hopper, which Triton before 3.7.1 compiles wrongly in some configs.
    setattr(importlib.import_module("fla.ops.common.chunk_o"), "TRITON_ABOVE_3_7_1", True)  # noqa: B010
    inputs = _sequence(family, sizes)
    if form == "fused_recurrent":
        backward = family not in ("gated_delta_rule", "kda", "rwkv7")  # which fla does not have
        inputs = {"gk" if (family, name) == ("gla", "g") else name: value for name, value in inputs.items()}
    _run(getattr(importlib.import_module(f"fla.ops.{family}"), f"{form}_{family}"), backward=backward, **inputs)


def import_packages() -> None:
    for name in "fla.ops", "liger_kernel.ops":
        importlib.import_module(name)


def _nsa(s: Sizes) -> None:
    heads = max(s.heads // 8, 1)
    q = s.random(s.batch, s.tokens, 16 * heads, s.head)
    k, v = (s.random(s.batch, s.tokens, heads, s.head) for _ in range(2))
    gates = {name: s.random(*q.shape[:3]).sigmoid() for name in ("g_cmp", "g_slc")}
    _run(importlib.import_module("fla.ops.nsa").parallel_nsa, q, k, v, block_counts=16, block_size=64, **gates)


def _one_long_sequence(s: Sizes) -> None:
    _fla("chunk", "gated_delta_rule", Sizes(s.device, 1, s.batch * s.tokens, s.heads, s.head), backward=False)


FAMILIES = ("kda", "rwkv7", "gated_delta_rule", "gla", "delta_rule", "simple_gla", "retention", "linear_attn")

# Those with the most to compile come first.
OPERATORS: dict[str, Callable[[Sizes], None]] = {
    **{f"chunk_{family}": functools.partial(_fla, "chunk", family) for family in FAMILIES},
    "nsa": _nsa,
    "chunk_gated_delta_rule_long": _one_long_sequence,
    **{f"recurrent_{family}": functools.partial(_fla, "fused_recurrent", family) for family in FAMILIES},
    **{module: functools.partial(_liger, module, *row) for module, row in LIGER.items()},
}
