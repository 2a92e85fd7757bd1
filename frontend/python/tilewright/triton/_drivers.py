"""Triton's drivers, which load and launch what Tilewright has compiled."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, ty_to_cpp

from .. import _core
from ._compiler import Fallback, is_ours, load, settings

_MOST_THREADS = 1024


def _plan_of(kind: Any, path: tuple[int, ...], constants: dict[tuple[int, ...], Any]) -> str:
    """What the launcher does with one argument: see `Flattener` in binding/triton.cpp."""
    if kind == "constexpr" or path in constants:
        return "c"
    if isinstance(kind, tuple):
        return "(" + "".join(_plan_of(member, (*path, i), constants) for i, member in enumerate(kind)) + ")"
    return "d" if kind.startswith("tensordesc") else "v"


def _launcher_for(source: Any, metadata: Any) -> Callable[..., None]:
    compiler = getattr(metadata, "compiler", None)
    if compiler == "triton":
        settings.fallbacks[Fallback(metadata.name, metadata.refusal)] = None
    if compiler != "tilewright":
        launcher: Callable[..., None] = CudaLauncher(source, metadata)
        return launcher
    names = source.fn.arg_names if hasattr(source, "fn") else list(source.signature)
    kinds = [source.signature.get(name, "constexpr") for name in names]
    constants = getattr(source, "constants", {})
    return _core.TritonLauncher("".join(_plan_of(kind, (i,), constants) for i, kind in enumerate(kinds)))


def _load(name: str, binary: bytes, device: str) -> tuple[Any, ...]:
    """As Triton's `load_binary`: the module, the function, its registers and spills, and its most threads."""
    loaded = load(name, binary, device)
    return loaded, loaded, loaded.registers, loaded.spill_bytes // 4, _MOST_THREADS


class _GpuUtilities:
    def __init__(self, tritons: Any) -> None:
        self._tritons = tritons

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._tritons, name)
        setattr(self, name, found)
        return found

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> Any:
        if is_ours(binary):
            return _load(name, binary, f"cuda:{device}")
        return self._tritons.load_binary(name, binary, shared, device)

    def unload_module(self, module: Any) -> None:
        if not isinstance(module, _core.LoadedTritonKernel):
            self._tritons.unload_module(module)


class GpuDriver(CudaDriver):
    def __init__(self) -> None:
        super().__init__()
        self.utils: Any = _GpuUtilities(self.utils)
        self.launcher_cls = _launcher_for


class _SimulatorUtilities:
    def __init__(self, device: str) -> None:
        self.device = device

    def get_device_properties(self, index: int | None) -> dict[str, int]:
        _, _, _, multiprocessors, shared = _core.describe_device(self.device)
        return {
            "max_shared_mem": shared,
            "multiprocessor_count": multiprocessors,
            "max_num_regs": 65536,
            "warpSize": 32,
        }

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        return _load(name, binary, self.device)

    def unload_module(self, module: Any) -> None:
        """The code goes with its last reference."""


class SimulatorDriver(DriverBase):
    def __init__(self) -> None:
        self.utils = _SimulatorUtilities(settings.device or "sim")
        self.launcher_cls = _launcher_for
        self._streams_asked = 0

    @classmethod
    def is_active(cls) -> bool:
        return False

    def map_python_to_cpp_type(self, kind: str) -> str:
        return str(ty_to_cpp(kind))

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cpu", _core.describe_device(self.utils.device)[2] or 90, 32)

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        self._streams_asked += 1
        return 0

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        """The simulator's time says nothing of a GPU's, so an autotuner gets the first of its configs that compiles."""
        chosen_at = -1

        def try_config(launch: Callable[[], None], *, quantiles: Sequence[float], **others: Any) -> Sequence[float]:
            nonlocal chosen_at
            # Each launch asks for its stream, so a new search shows by the launch that ended the last one.
            if chosen_at == self._streams_asked:
                return [math.inf] * len(quantiles)
            before = _core.skip_launches(True)
            try:
                launch()
            finally:
                _core.skip_launches(before)
            chosen_at = self._streams_asked
            return [0.0] * len(quantiles)

        return try_config
