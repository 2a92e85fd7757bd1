"""The workloads through Tilewright's kernel library, on torch's current stream.

Each function also takes the fields of tw::kernels::Config as keywords, to try other settings than the library's own.
"""

import ctypes
from pathlib import Path

import torch
from torch import Tensor


class _Tensor(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("sizes", ctypes.c_int64 * 2), ("strides", ctypes.c_int64 * 2)]


class _Config(ctypes.Structure):
    __slots__ = ()  # a misspelt keyword is an error
    _fields_ = [(name, ctypes.c_int) for name in ("tile_rows", "tile_cols", "tile_depth", "warps", "stages")]


def _open_shim() -> ctypes.CDLL:
    here = Path(__file__).resolve().parent
    for folder in (here / "lib", here / "../../build/lib"):
        if (path := folder / "libtilewright_bench.so").exists():
            return ctypes.CDLL(str(path))
    raise ImportError("libtilewright_bench.so is missing: build the project, or run this in a folder from pack.sh")


_shim = _open_shim()
_shim.tw_bench_launch.restype = ctypes.c_char_p


def _launch(kernel: str, config: dict[str, int], out: Tensor, *inputs: Tensor) -> Tensor:
    tensors = (out, *inputs)
    if any(t.device != out.device or not t.is_cuda for t in tensors):
        raise ValueError(f"{kernel}: the tensors must be on one GPU")
    views = (_Tensor * len(tensors))(*(_Tensor(t.data_ptr(), tuple(t.shape), t.stride()) for t in tensors))
    with torch.cuda.device(out.device):
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        settings = ctypes.byref(_Config(**config))
        error = _shim.tw_bench_launch(kernel.encode(), str(out.dtype).encode(), stream, views, settings)
    if error:
        raise RuntimeError(error.decode())
    return out


def _expect(dtype: torch.dtype, rank: int, *tensors: Tensor) -> None:
    """The shim takes the types and ranks on trust."""
    for t in tensors:
        if t.dtype != dtype or t.dim() != rank:
            raise ValueError(f"expected a tensor of {dtype} and rank {rank}, not of {t.dtype} and rank {t.dim()}")


def _elementwise(kernel: str, config: dict[str, int], *inputs: Tensor) -> Tensor:
    out, flat = inputs[0].new_empty(inputs[0].shape), [t.reshape(-1) for t in inputs]
    _expect(out.dtype, 1, *flat)
    _launch(kernel, config, out.view(-1), *flat)
    return out


def _by_row(kernel: str, config: dict[str, int], x: Tensor, *vectors: Tensor) -> Tensor:
    _expect(x.dtype, 2, x)
    _expect(x.dtype, 1, *vectors)
    return _launch(kernel, config, x.new_empty(x.shape), x, *vectors)


def _product(kernel: str, config: dict[str, int], a: Tensor, b: Tensor) -> Tensor:
    _expect(a.dtype, 2, a, b)
    return _launch(kernel, config, a.new_empty(a.shape[0], b.shape[1]), a, b)


def copy(x: Tensor, **config: int) -> Tensor:
    return _elementwise("copy", config, x)


def relu_add(x: Tensor, y: Tensor, **config: int) -> Tensor:
    return _elementwise("relu_add", config, x, y)


def softmax(x: Tensor, **config: int) -> Tensor:
    return _by_row("softmax", config, x)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, **config: int) -> Tensor:
    return _by_row("layer_norm", config, x, weight, bias)


def masked_mean(x: Tensor, keep: Tensor, **config: int) -> Tensor:
    _expect(x.dtype, 2, x)
    _expect(torch.bool, 2, keep)
    return _launch("masked_mean", config, x.new_empty(x.shape[0]), x, keep)


def cumsum(x: Tensor, **config: int) -> Tensor:
    return _by_row("cumsum", config, x)


def transpose(x: Tensor, **config: int) -> Tensor:
    _expect(x.dtype, 2, x)
    return _launch("transpose", config, x.new_empty(x.shape[::-1]), x)


def matmul(a: Tensor, b: Tensor, **config: int) -> Tensor:
    """`a @ b.T`, in tf32 for f32 operands."""
    return _product("matmul_tf32" if a.dtype == torch.float32 else "matmul", config, a, b.T)


def sgemm(a: Tensor, b: Tensor, **config: int) -> Tensor:
    return _product("matmul", config, a, b)
