"""The host's time for one cached launch from Python, through Tilewright and through Triton. It needs a GPU."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tilewright as tw
import torch
import triton_peer as peer
from tilewright.torch import custom_op

KERNEL = """
#include <tilewright/tilewright.h>
void relu_add(tw::Ptr<const tw::bf16> x, tw::Ptr<const tw::bf16> y, tw::Ptr<tw::bf16> out, tw::Index n, int tile) {
  auto i = tw::program_id(0) * tile + tw::arange(tile);
  tw::store(out + i, tw::maximum(tw::load(x + i, i < n) + tw::load(y + i, i < n), 0), i < n);
}
"""
BURSTS, LAUNCHES = 31, 500


def burst(launch: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    return 1e6 * (time.perf_counter() - start) / LAUNCHES


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "relu_add.cpp").write_text(KERNEL)
        ours = tw.load(Path(folder, "relu_add.cpp"), "relu_add").relu_add
    theirs = peer.relu_add_kernel.fn
    x, y, out = (torch.randn(1024, device="cuda", dtype=torch.bfloat16) for _ in range(3))

    @custom_op("bench::relu_add", mutates_args=["out"])
    def op(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> None:
        ours[(1,)](x, y, out, 1024, 1024)

    @torch.library.custom_op("bench::triton_relu_add", mutates_args=["out"])
    def triton_op(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> None:
        theirs[(1,)](x, y, out, 1024, TILE=1024)

    launches: dict[str, Callable[[], object]] = {
        "Triton": lambda: theirs[(1,)](x, y, out, 1024, TILE=1024),
        "Tilewright, own kernel": lambda: ours[(1,)](x, y, out, 1024, 1024),
        "Tilewright, library": lambda: tw.kernels.relu_add(out, x, y),
        "Tilewright, as a custom op": lambda: op(x, y, out),
        "Triton, as a custom op": lambda: triton_op(x, y, out),
        "torch.add": lambda: torch.add(x, y, out=out),
    }
    # They take turns, so that all see the same state of the machine. The first round compiles.
    rounds = [[burst(launch) for launch in launches.values()] for _ in range(1 + BURSTS)][1:]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for title, median in zip(launches, medians, strict=True):
        print(f"{title:28} {median:6.2f} us  {median / medians[0]:.2f} of Triton")


if __name__ == "__main__":
    main()
