"""The slow way to an array, for a library that lacks DLPack's C exchange API."""

import sys
from typing import Any, Protocol

_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_DEFAULT_STREAM = 1


class Array(Protocol):
    """A PyTorch tensor, a NumPy, CuPy or JAX array, or any other that has DLPack."""

    def __dlpack__(self) -> Any: ...


def export(array: Any) -> tuple[object, int]:
    """Something that nanobind can import, and the stream on which to use it."""
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(array, torch.Tensor)
    if is_tensor:
        array = array.detach()
    if array.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        return array, 0
    if torch is not None and is_tensor:
        stream = torch.cuda.current_stream(array.device).cuda_stream
    elif (cupy := sys.modules.get("cupy")) is not None and isinstance(array, cupy.ndarray):
        stream = cupy.cuda.get_current_stream(array.device.id).ptr
    else:
        stream = 0
    return array.__dlpack__(stream=stream or _LEGACY_DEFAULT_STREAM), stream
