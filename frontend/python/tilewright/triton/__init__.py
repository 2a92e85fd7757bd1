"""Compiles and launches `@triton.jit` kernels through Tilewright, on a GPU or on the simulator."""

import contextlib
import dataclasses
import gc
from collections.abc import Iterator

import torch
import torch._inductor.config as inductor
from torch.utils._triton import has_triton
from triton.backends import Backend, backends
from triton.compiler.compiler import max_shared_mem
from triton.runtime import Autotuner, JITFunction, driver

from .. import _core
from ._compiler import CpuBackend, CudaBackend, Fallback, OutOfResources, settings
from ._drivers import GpuDriver, SimulatorDriver
from ._export import export

__all__ = ["AccessReport", "Fallback", "OutOfResources", "access_report", "disable", "enable", "export", "fallbacks"]

# Inductor's worker processes would compile with Triton, and its own launcher takes only Triton's machine code.
_INDUCTOR_SETTINGS = {"compile_threads": 1, "use_static_cuda_launcher": False}
_undo = contextlib.ExitStack()


def enable(*, device: str | None = None, fallback: bool = False) -> None:
    """From now on, Triton's kernels go through Tilewright.

    `device` is "cuda", or "sim", "sim:TARGET" or "interp" for CPU tensors. By default it is "cuda" if PyTorch has a
    GPU, and else "sim". A kernel that Tilewright cannot compile raises a `KernelError`; with `fallback`, Triton
    compiles it instead, and `fallbacks()` lists it.
    """
    device = device or ("cuda" if torch.cuda.is_available() else "sim")
    if device.startswith("cuda:"):
        raise ValueError('the device is "cuda", with no number: as in Triton, a launch goes to the current GPU')
    if fallback and device != "cuda":
        raise ValueError(f"Triton cannot run a kernel on {device}, so there is no fallback")
    _core.describe_device(f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device)
    if (settings.device, settings.fallback) == (device, fallback):
        return
    disable()
    settings.device, settings.fallback = device, fallback
    if torch.cuda.is_available():
        # These stay, since kernels that are loaded need them. While disabled, they hand everything to Triton's own.
        backends["nvidia"] = Backend(CudaBackend, GpuDriver)
        if not isinstance(driver.active, GpuDriver):
            driver.set_active(GpuDriver())
    if device != "cuda":
        if "cpu" in backends:
            _undo.callback(backends.update, cpu=backends["cpu"])
        _undo.callback(backends.pop, "cpu")
        _undo.callback(driver.set_active, driver.active if torch.cuda.is_available() else None)
        backends["cpu"] = Backend(CpuBackend, SimulatorDriver)
        driver.set_active(SimulatorDriver())
        # With no GPU, an earlier torch.compile has found that Triton runs nowhere.
        has_triton.cache_clear()
        _undo.callback(has_triton.cache_clear)
    for name, value in _INDUCTOR_SETTINGS.items():
        _undo.callback(setattr, inductor, name, getattr(inductor, name))
        setattr(inductor, name, value)
    _forget_kernels()


def disable() -> None:
    """From now on, Triton compiles and launches its kernels itself."""
    if settings.device is None:
        return
    settings.device, settings.fallback = None, False
    _forget_kernels()  # while there is a driver to unload them
    _undo.close()


def _forget_kernels() -> None:
    """Each function keeps its compiled code and its tuned configs, with no note of which compiler made them."""
    max_shared_mem.cache_clear()  # which may be another device's
    for each in gc.get_objects():
        if issubclass(type(each), JITFunction):
            getattr(each, "device_caches", {}).clear()
        elif issubclass(type(each), Autotuner):
            getattr(each, "cache", {}).clear()
            vars(each).pop("do_bench", None)


def fallbacks() -> list[Fallback]:
    """Each kernel that has gone to Triton in this process, with the reason."""
    return list(settings.fallbacks)


@dataclasses.dataclass
class AccessReport:
    """The sectors and bank conflicts of each line. As a string it is a table."""

    lines: list[_core.LineAccesses] = dataclasses.field(default_factory=list)
    table: str = ""

    def __str__(self) -> str:
        return self.table


@contextlib.contextmanager
def access_report() -> Iterator[AccessReport]:
    """Gathers the accesses of this thread's launches on `sim`. The report is filled when the block ends."""
    report, recording = AccessReport(), _core.Recording()
    try:
        yield report
    finally:
        report.lines, report.table = recording.stop()
