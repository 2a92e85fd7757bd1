#!/usr/bin/env python3
"""Checks and times every kernel of the judges' operators on Triton and through Tilewright, each in its best config.

It needs a GPU, and `pip install liger-kernel fla-core` beside the package tilewright.
"""

import argparse
import json
import multiprocessing
import multiprocessing.connection
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from tables import report, results_in

MOST_ATTEMPTS = 4


def load_kernels(paths: Any) -> None:
    """Fills the caches of machine code, since one process's driver compiles one kernel at a time."""
    from tilewright import Error, _core

    os.nice(10)
    while True:
        path = Path(paths.get())
        stored = json.loads(path.read_bytes())
        try:
            _core.TritonKernel(stored["ttir"], path.name, json.dumps(stored["options"])).load("cuda:0")
        except Error as error:
            print(f"{path.name}: {error}", file=sys.stderr)
        path.with_suffix(".loaded").touch()


def work(options: argparse.Namespace, cores: Any, to_load: Any) -> None:
    """Runs each operator that no other process has claimed."""
    from judge import Judge
    from operators import OPERATORS, Sizes, import_packages

    import_packages()  # before any process has to wait for the GPU
    recorded = json.loads(options.configs.read_text()) if options.configs.exists() else {}
    judge = Judge(options.output, cores, to_load, recorded, options.retune)
    for operator in options.operators or OPERATORS:
        claim = options.output / f"{operator}.claim"
        try:
            with claim.open("x") as file:
                file.write(str(os.getpid()))
        except FileExistsError:
            continue
        started = time.monotonic()
        try:
            judge.run(operator, Sizes())
        except Exception:
            print(f"{operator} failed:\n{traceback.format_exc()}", file=sys.stderr)
            claim.write_text("failed")
            continue
        claim.write_text(f"done in {time.monotonic() - started:.0f} s")


def supervise(options: argparse.Namespace) -> None:
    """A process that a kernel has ended is replaced, and its operator starts again."""
    context = multiprocessing.get_context("spawn")
    cores, to_load = context.Semaphore(max(options.jobs * 3 // 4, 1)), context.SimpleQueue()

    def start(function: Any, *arguments: Any) -> Any:
        process = context.Process(target=function, args=arguments, daemon=True)
        process.start()
        return process

    for _ in range(max(options.jobs // 2, 1)):
        start(load_kernels, to_load)
    workers = [start(work, options, cores, to_load) for _ in range(max(options.jobs * 3 // 4, 1))]
    attempts: dict[Path, int] = {}
    deadline = time.monotonic() + options.seconds
    while workers and time.monotonic() < deadline:
        multiprocessing.connection.wait([worker.sentinel for worker in workers], timeout=1)
        for worker in [worker for worker in workers if worker.exitcode is not None]:
            workers.remove(worker)
            for claim in options.output.glob("*.claim"):
                if claim.read_text() == str(worker.pid):
                    attempts[claim] = attempts.get(claim, 0) + 1
                    print(f"{claim.stem} ended its process, with status {worker.exitcode}", file=sys.stderr)
                    if attempts[claim] < MOST_ATTEMPTS:
                        claim.unlink()
                    workers.append(start(work, options, cores, to_load))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a new folder for the results")
    parser.add_argument("operators", nargs="*", help="by default, all of those in operators.py")
    parser.add_argument("--configs", type=Path, default=Path(__file__).with_name("configs.json"), help="the best known")
    parser.add_argument("--retune", choices=["ours", "triton", "both"], help="tune, even where a config is recorded")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=3600, help="stop after this long, and report what is done")
    options = parser.parse_args()
    options.output.mkdir(parents=True)
    os.environ.update(CUDA_CACHE_MAXSIZE=str(2**32 - 1), OMP_NUM_THREADS="1")
    supervise(options)
    best = {result["identity"]: result["best"] for result in results_in(options.output)}
    (options.output / "configs.json").write_text(json.dumps(best, indent=1, sort_keys=True) + "\n")
    unfinished = [claim.stem for claim in options.output.glob("*.claim") if not claim.read_text().startswith("done")]
    is_right = report(options.output)
    if unfinished:
        print("unfinished:", *unfinished)
    return 0 if is_right and not unfinished else 1


if __name__ == "__main__":
    sys.exit(main())
