"""Triton's host-side costs: compiling one configuration to a loaded kernel, cold, and one cached launch."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()
os.environ["CUDA_CACHE_DISABLE"] = "1"

import torch  # noqa: E402
import triton  # noqa: E402
import triton_peer as peer  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402


def report_stages(*, src: Any, times: Any, **_: Any) -> None:
    stages = ", ".join(f"{name} {us / 1e3:.0f}" for name, us in times.lowering_stages)
    print(f"  {src.name}: front end {times.ir_initialization / 1e3:.0f}, {stages} ms")


def first_call(title: str, launch: Callable[[], object]) -> None:
    start = time.perf_counter()
    launch()
    torch.cuda.synchronize()
    print(f"{title}: first call {1e3 * (time.perf_counter() - start):.0f} ms")


def launch_cost(title: str, launch: Callable[[], object]) -> None:
    bursts = []
    for _ in range(30):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(500):
            launch()
        bursts.append((time.perf_counter() - start) / 500)
    print(f"{title}: cached launch {1e6 * min(bursts):.2f} us")


def main() -> None:
    triton.knobs.compilation.listener = report_stages
    x = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    out = torch.empty_like(x)

    def view(rows: int, cols: int) -> TensorDescriptor:
        return TensorDescriptor.from_tensor(x, [rows, cols])

    def relu_add(tile: int) -> object:
        return peer.relu_add_kernel.fn[(1,)](x, x, out, 1024, TILE=tile)

    def matmul(stages: int) -> object:
        views = view(128, 64), view(256, 64), TensorDescriptor.from_tensor(out, [128, 256])
        return peer.matmul_kernel.fn[(1,)](
            *views, 128, 256, 64, "bf16", 132, 128, 256, 64, num_warps=8, num_stages=stages
        )

    def softmax(width: int) -> object:
        return peer.softmax_kernel.fn[(1,)](x, out, 4096, WIDTH=width, num_warps=8)

    def attention(stages: int) -> object:
        views = *(view(128, 128) for _ in "qkv"), TensorDescriptor.from_tensor(out, [128, 128])
        return peer.attention_kernel.fn[(1, 1)](*views, 128, 0.1, 128, True, 128, 128, num_warps=8, num_stages=stages)

    # The first configuration of each also builds Triton's launcher stub; the second is the compiler alone.
    for launch, settings in ((relu_add, (512, 1024)), (softmax, (4096, 8192)), (matmul, (2, 3)), (attention, (2, 3))):
        for setting in settings:
            first_call(f"{launch.__name__}({setting})", partial(launch, setting))
    launch_cost("relu_add", lambda: relu_add(1024))
    launch_cost("matmul", lambda: matmul(3))


if __name__ == "__main__":
    main()
