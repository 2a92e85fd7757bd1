#!/usr/bin/env python3
"""The host's time for one launch of a Triton kernel, on Triton and through Tilewright."""

import time

import tilewright.triton
import torch
import triton
import triton.language as tl


@triton.jit
def add(out, a, b, c, d, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    total = tl.load(a + i, inside) + tl.load(b + i, inside) + tl.load(c + i, inside) + tl.load(d + i, inside)
    tl.store(out + i, total, inside)


@triton.jit
def pick(out, a, b, c, d, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """It loads its indices, so a launch has to ask for each tensor's storage."""
    i = tl.load(a + tl.arange(0, BLOCK)).to(tl.int32)
    tl.store(out + i, tl.load(b + i) + tl.load(c + i) + tl.load(d + i), i < n)


def microseconds(kernel: triton.JITFunction) -> float:
    tensors, launches, best = [torch.zeros(1024, device="cuda") for _ in range(5)], 500, float("inf")
    for _ in range(20):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(launches):
            kernel[(1,)](*tensors, 1024, 1024)
        best = min(best, time.perf_counter() - start)
    return best / launches * 1e6


if __name__ == "__main__":
    for side, choose in ("Triton", tilewright.triton.disable), ("Tilewright", tilewright.triton.enable):
        choose()
        print(side, *(f"{kernel.__name__} {microseconds(kernel):.2f} µs" for kernel in (add, pick)), sep="  ")
