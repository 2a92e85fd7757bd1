"""Times the configs of a bf16 matmul that tw-fit-tiles asks for, by the method of compare.py.

bin/tw-fit-tiles --plan | python3 time_tiles.py > wgmma_times.csv
"""

import argparse
import functools
import sys
from concurrent.futures import ThreadPoolExecutor

import compare
import ours
from measuring import BF16, COLD_BYTES, capture, median_ms, size_in_bytes
from torch.cuda import graph_pool_handle

FIELDS = "tile_rows", "tile_cols", "tile_depth", "splits", "warps", "cluster"


def time_shape(shape: tuple[int, ...], configs: list[str], turns: int, turn_ms: float) -> dict[str, float]:
    """Each config's microseconds."""
    case = compare.product("matmul", BF16, *shape)
    sets = [case.inputs()]
    sets += [case.inputs() for _ in range(max(1, COLD_BYTES // size_in_bytes(*sets[0])))]
    runs = {
        config: functools.partial(ours.matmul, fast=True, **dict(zip(FIELDS, map(int, config.split(",")), strict=True)))
        for config in configs
    }
    error = compare.error_against_float64(case, sets[0])
    with ThreadPoolExecutor() as threads:
        if not all(each <= case.tolerance for each in threads.map(lambda run: error(run(*sets[0])), runs.values())):
            raise SystemExit(f"error: a result of {case.title} is wrong")
    pool = graph_pool_handle()
    graphs = {config: capture(run, sets, pool) for config, run in runs.items()}
    return {config: 1000 * ms / len(sets) for config, ms in median_ms(graphs, turns, turn_ms).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--turn-ms", type=float, default=1)
    options = parser.parse_args()
    plan: dict[tuple[int, ...], list[str]] = {}
    for line in sys.stdin:
        *sizes, config = line.strip().split(",", 3)
        plan.setdefault(tuple(map(int, sizes)), []).append(config)
    print("m", "n", "k", *FIELDS, "microseconds", sep=",")
    for shape, configs in plan.items():
        for config, time in time_shape(shape, configs, options.turns, options.turn_ms).items():
            print(*shape, config, f"{time:.4g}", sep=",", flush=True)


if __name__ == "__main__":
    main()
