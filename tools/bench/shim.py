"""Calls the entries of shim*.cpp, and so the kernel library, with torch's tensors and on its current stream."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

# The fields of tw::kernels::Config.
_SETTINGS = (
    "tile_rows", "tile_cols", "tile_depth", "warps", "stages", "splits", "group", "cluster",
    "persistent", "tma", "swizzle",
)  # fmt: skip
_TYPES = {
    torch.bool: b"bool",
    torch.int8: b"i8",
    torch.uint8: b"u8",
    torch.int16: b"i16",
    torch.int32: b"i32",
    torch.uint32: b"u32",
    torch.int64: b"i64",
    torch.float8_e4m3fn: b"f8e4m3",
    torch.float8_e5m2: b"f8e5m2",
    torch.float16: b"f16",
    torch.bfloat16: b"bf16",
    torch.float32: b"f32",
    torch.float64: b"f64",
}


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_int64),
        ("sizes", ctypes.c_int64 * 5),
        ("strides", ctypes.c_int64 * 5),
    ]


def _open() -> ctypes.CDLL:
    here = Path(__file__).resolve().parent
    for folder in (here / "lib", here / "../../build/lib"):
        if (path := folder / "libtilewright_bench.so").exists():
            return ctypes.CDLL(str(path))
    raise ImportError("libtilewright_bench.so is missing: build the project, or run this in a folder from pack.sh")


_library = _open()
_library.tw_bench_launch.restype = ctypes.c_char_p


def _describe(t: Tensor | None) -> _Tensor:
    return _Tensor() if t is None else _Tensor(t.data_ptr(), _TYPES[t.dtype], t.dim(), tuple(t.shape), t.stride())


def launch(entry: str, out: Tensor, *others: Tensor | None, numbers: Sequence[float] = (), **config: int) -> Tensor:
    """Runs an entry on `out` and the other tensors, and returns `out`. Keywords are fields of tw::kernels::Config."""
    tensors = (out, *others)
    if any(t is not None and (t.device != out.device or not t.is_cuda) for t in tensors):
        raise ValueError(f"{entry}: the tensors must be on one GPU")
    if unknown := config.keys() - _SETTINGS:
        raise ValueError(f"{entry}: a config has no field {', '.join(sorted(unknown))}")
    with torch.cuda.device(out.device):
        error = _library.tw_bench_launch(
            entry.encode(),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
            (_Tensor * len(tensors))(*map(_describe, tensors)),
            len(tensors),
            (ctypes.c_double * len(numbers))(*numbers),
            len(numbers),
            (ctypes.c_int * len(_SETTINGS))(*(config.get(name, -1) for name in _SETTINGS)),
        )
    if error:
        raise RuntimeError(error.decode())
    return out
