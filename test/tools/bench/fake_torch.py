"""As much of PyTorch as the benchmarks need to call our kernels, with tensors in the host's memory."""

import ctypes
import itertools
import math
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from unittest.mock import MagicMock


class DType(NamedTuple):
    size: int
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


def _packed(code: str) -> DType:
    return DType(struct.calcsize(code), lambda value: struct.pack(code, value), lambda raw: struct.unpack(code, raw)[0])


def _e4m3(raw: bytes) -> float:
    exponent, fraction = raw[0] >> 3 & 15, raw[0] & 7
    return (-1) ** (raw[0] >> 7) * (fraction + 8 * (exponent > 0)) * 2.0 ** (max(exponent, 1) - 10)


_E4M3_CODES = {_e4m3(bytes([code])): bytes([code]) for code in range(256)}
F32, I32, U8, BOOL = map(_packed, "fiB?")
BF16 = DType(2, lambda value: F32.encode(value)[2:], lambda raw: F32.decode(b"\0\0" + raw))
FP8 = DType(1, _E4M3_CODES.__getitem__, _e4m3)


def _contiguous(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))


@dataclass(frozen=True)
class Tensor:
    memory: Any
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    device = "cpu"
    is_cuda = False

    def __len__(self) -> int:
        return self.shape[0]

    def data_ptr(self) -> int:
        return ctypes.addressof(self.memory) + self.offset * self.dtype.size

    def stride(self) -> tuple[int, ...]:
        return self.strides

    def element_size(self) -> int:
        return self.dtype.size

    @property
    def T(self) -> "Tensor":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def view(self, _count: int) -> "Tensor":
        return replace(self, shape=(math.prod(self.shape),), strides=(1,))

    reshape = view

    def unsqueeze(self, dim: int) -> "Tensor":
        shape, strides = self.shape, self.strides
        return replace(self, shape=(*shape[:dim], 1, *shape[dim:]), strides=(*strides[:dim], 0, *strides[dim:]))

    def narrow(self, dim: int, start: int, length: int) -> "Tensor":
        shape = (*self.shape[:dim], length, *self.shape[dim + 1 :])
        return replace(self, shape=shape, offset=self.offset + start * self.strides[dim])

    def chunk(self, count: int) -> list["Tensor"]:
        rows = len(self) // count
        return [replace(self, shape=(rows, *self.shape[1:]), offset=i * rows * self.strides[0]) for i in range(count)]

    def new_zeros(self, *shape: Any, dtype: DType | None = None) -> "Tensor":
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        return tensor(lambda *_: 0, *shape, dtype=dtype or self.dtype)

    new_empty = new_zeros

    def __getitem__(self, index: Any) -> Any:
        place = sum(i * s for i, s in zip(index if isinstance(index, tuple) else (index,), self.strides, strict=True))
        return self.dtype.decode(ctypes.string_at(self.data_ptr() + place * self.dtype.size, self.dtype.size))


def indices_of(shape: Sequence[int]) -> list[tuple[int, ...]]:
    return list(itertools.product(*map(range, shape)))


def tensor(element: Callable[..., Any], *shape: int, dtype: DType = F32) -> Tensor:
    raw = b"".join(dtype.encode(element(*index)) for index in indices_of(shape))
    return Tensor(ctypes.create_string_buffer(raw), dtype, shape, _contiguous(shape))


def install() -> None:
    """What only the peers use is a mock."""
    torch = MagicMock(Tensor=Tensor, float32=F32, bfloat16=BF16, float8_e4m3fn=FP8, int32=I32, uint8=U8, bool=BOOL)
    torch.int64 = _packed("q")
    torch.empty_like = lambda like: like.new_empty(like.shape)
    torch.ones = lambda shape, device: tensor(lambda: 1, *shape)
    sys.modules["torch"] = torch
    for name in ("torch.nn", "torch.nn.functional", "torch.nn.attention", "decoding_peer", "triton_peer", "triton"):
        sys.modules[name] = MagicMock()
