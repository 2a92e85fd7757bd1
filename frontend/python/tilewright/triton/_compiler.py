"""Triton's back end, with Tilewright in place of every stage after TTIR."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime import errors

from .. import __version__, _core

Stage = Callable[[Any, dict[str, Any]], Any]

# The extension of the last stage's file in Triton's cache. It holds what `load` needs, or a fallback's machine code.
EXTENSION = "tilewright"
_OPTIONS = ("num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "launch_pdl", "launch_cooperative_grid")
_HOPPER = 90
_BUILD = f"tilewright-{__version__}-{Path(_core.__file__).stat().st_mtime_ns}"


@dataclasses.dataclass(frozen=True)
class Fallback:
    kernel: str
    reason: str


@dataclasses.dataclass
class Settings:
    device: str | None = None
    fallback: bool = False
    # An ordered set.
    fallbacks: dict[Fallback, None] = dataclasses.field(default_factory=dict)


settings = Settings()
# From a kernel's compile until its load, which then need not import it again.
_compiled: dict[bytes, _core.TritonKernel] = {}
_MOST_KEPT = 64


class OutOfResources(_core.KernelError, errors.OutOfResources):
    """A kernel is past one of the compiler's limits. `triton.autotune` then skips its config."""

    def __init__(self, message: str) -> None:
        _core.KernelError.__init__(self, message)

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


def options_of(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: metadata[name] for name in _OPTIONS}


def load(name: str, binary: bytes, device: str) -> _core.LoadedTritonKernel:
    kernel = _compiled.pop(binary, None)
    if kernel is None:
        stored = json.loads(binary)
        kernel = _core.TritonKernel(stored["ttir"], f"{name}.ttir", json.dumps(stored["options"]))
    return kernel.load(device)


def is_ours(binary: bytes) -> bool:
    return binary.startswith(b"{")


def _compile(module: Any, metadata: dict[str, Any], target: str) -> tuple[str, bytes]:
    name, ttir, options = module.get_entry_func_name(), str(module), options_of(metadata)
    kernel = _core.TritonKernel(ttir, f"{name}.ttir", json.dumps(options))
    try:
        ptx, remarks, shared = kernel.compile(target)
    except _core.KernelError as error:
        raise OutOfResources(str(error)) from None
    metadata.update(name=name, shared=shared, remarks=remarks, compiler="tilewright")
    binary = json.dumps({"ttir": ttir, "options": options}).encode()
    _compiled[binary] = kernel
    for oldest in list(_compiled)[:-_MOST_KEPT]:
        _compiled.pop(oldest, None)
    return ptx, binary


class CudaBackend(CUDABackend):
    """It keeps the target "cuda", by which libraries of kernels choose their code."""

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.is_enabled = settings.device == "cuda" or target.backend == "cpu"
        self.fallback = settings.fallback
        if self.is_enabled:
            self.binary_ext = EXTENSION

    def target_name(self) -> str:
        known = _core.target_for(self.target.arch)
        return known or _core.describe_device(f"cuda:{torch.cuda.current_device()}")[1]

    def hash(self) -> str:
        if not self.is_enabled:
            return str(super().hash())
        return f"{_BUILD}-{self.target.backend}-{self.target_name()}-{self.fallback and super().hash()}"

    def add_stages(self, stages: dict[str, Stage], options: Any, language: Any) -> None:
        super().add_stages(stages, options, language)
        if not self.is_enabled:
            return
        names = list(stages)
        tritons = {name: stages.pop(name) for name in names[1:]}
        if names[0] == "ttir" and self.target.arch < _HOPPER:
            # There Triton turns tensor descriptors into pointers, with other parameters. Only a fallback needs that.
            tritons = {"ttir": stages["ttir"]} | tritons
            stages["ttir"] = lambda module, metadata: self.make_ttir(module, metadata, options, _HOPPER)
        binary = b""

        def make_ptx(module: Any, metadata: dict[str, Any]) -> str:
            nonlocal binary
            try:
                if names[0] != "ttir":
                    name = module.get_entry_func_name()
                    raise _core.KernelError(f"kernel '{name}' is written in Gluon, which Tilewright does not compile")
                ptx, binary = _compile(module, metadata, self.target_name())
                return ptx
            except (_core.KernelError, _core.InternalError) as error:
                if not self.fallback:
                    raise
                metadata.update(compiler="triton", refusal=str(error))
            made = {}
            for name, stage in tritons.items():
                module = made[name] = stage(module, metadata)
            binary = module
            return str(made["ptx"])

        stages["ptx"] = make_ptx
        stages[EXTENSION] = lambda ptx, metadata: binary


class CpuBackend(CudaBackend):
    """For the simulator. Libraries see the target "cpu", and so make their tensors there."""

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == "cpu")

    def __init__(self, target: GPUTarget) -> None:
        _, self.name, capability, _, _ = _core.describe_device(settings.device or "sim")
        super().__init__(GPUTarget("cpu", capability or _HOPPER, 32))

    def target_name(self) -> str:
        return self.name
