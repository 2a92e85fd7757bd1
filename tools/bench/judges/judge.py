"""Tunes one launch on each compiler, checks our result in each config against Triton's, and times the two best.

Tuning has two rounds: every block size and number of warps at two stages, then the other stages of the best three.
"""

import contextlib
import fcntl
import json
import math
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tilewright.triton
import torch
import triton
from launches import Launch, intercept
from operators import OPERATORS, Sizes
from tables import TOLERANCE

Runner = Callable[[], None]
SIDES = ("triton", "ours")
FORKS = 4
FINALISTS = 3
HUNG_AFTER_SECONDS = 15


def use(side: str) -> None:
    tilewright.triton.enable() if side == "ours" else tilewright.triton.disable()


class Gpu:
    """One process has it at a time."""

    def __init__(self, folder: Path) -> None:
        self.lock = (folder / "gpu.lock").open("w")
        self.cache = torch.empty(2**27, dtype=torch.int8, device="cuda")

    def take(self) -> None:
        fcntl.flock(self.lock, fcntl.LOCK_EX)

    def give(self) -> None:
        torch.cuda.synchronize()
        fcntl.flock(self.lock, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def released(self) -> Iterator[None]:
        self.give()
        try:
            yield
        finally:
            self.take()

    def time(self, runners: list[Runner], repeats: int) -> list[float]:
        """Medians in µs. The runners take turns, each with a cold L2, and the queue is full before it starts."""
        cycles = 150_000 * len(runners) * repeats
        while True:
            events = [torch.cuda.Event(enable_timing=True) for _ in range(2 * len(runners) * repeats + 1)]
            torch.cuda._sleep(cycles)
            events[-1].record()
            for i, run in enumerate(runners * repeats):
                self.cache.zero_()
                events[2 * i].record()
                run()
                events[2 * i + 1].record()
            was_late = events[-1].query()
            torch.cuda.synchronize()
            if not was_late or cycles > 10**8:
                times = [1000 * a.elapsed_time(b) for a, b in zip(events[::2], events[1::2], strict=False)]
                return [statistics.median(times[i :: len(runners)]) for i in range(len(runners))]
            cycles *= 3


def _storage_of(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())


def _differs(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    return a.view(bits) != b.view(bits)


class Memory:
    """All that a launch can reach, as it was before it, and as the reference left it."""

    def __init__(self, launch: Launch) -> None:
        self.live = list({each.untyped_storage().data_ptr(): _storage_of(each) for each in launch.tensors()}.values())
        self.before = [each.clone() for each in self.live]
        self.expected: list[torch.Tensor] = []

    def restore(self) -> None:
        for live, before in zip(self.live, self.before, strict=True):
            live.copy_(before)

    def expect(self, run: Runner) -> None:
        self.restore()
        run()
        self.expected = [each.clone() for each in self.live]

    def error_of(self, run: Runner) -> float:
        """The worst relative error of a tensor, by norm, over the elements that either side wrote."""
        self.restore()
        run()
        worst = 0.0
        for live, before, expected in zip(self.live, self.before, self.expected, strict=True):
            wrong = _differs(live, expected)
            if not wrong.any():
                continue
            wrong &= ~(live.isnan() & expected.isnan())
            difference = torch.where(wrong, live.float() - expected.float(), 0).norm().item()
            size = torch.where(_differs(expected, before) & expected.isfinite(), expected.float(), 0).norm().item()
            worst = max(worst, difference / max(size, 1e-30) if math.isfinite(difference) else math.inf)
        return worst


def _shape_of(config: str) -> str:
    return config.partition(" stages=")[0]


def _await(path: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.02)


def _binary_of(compiled: Any) -> Path:
    return Path(compiled.metadata_group[f"{compiled.name[:150]}.tilewright"])


class Compilers:
    """Forks that fill the disk caches, and note the time from TTIR to PTX. A fork cannot use the GPU."""

    def __init__(self, folder: Path, gpu: Gpu, to_load: Any) -> None:
        self.folder, self.gpu, self.to_load = folder, gpu, to_load
        self.started: set[Path] = set()

    def marker(self, side: str, launch: Launch) -> Path:
        return self.folder / f"{launch.identity()} {side} {launch.config}.compiled"

    def start(self, side: str, launches: list[Launch], turn: Any) -> None:
        use(side)
        launches = list({self.marker(side, each): each for each in launches}.values())
        launches = [each for each in launches if self.marker(side, each) not in self.started]
        for launch in launches:
            self.started.add(self.marker(side, launch))
            launch.function.device_caches[triton.runtime.driver.active.get_current_device()]  # noqa: B018
        for first in range(min(FORKS, len(launches))):
            if os.fork():
                continue
            try:
                os.nice(10)
                self.gpu.lock.close()
                active = triton.runtime.driver.active
                active.get_current_device, active.get_current_stream = lambda: 0, lambda device: 0
                for launch in launches[first::FORKS]:
                    if not self.marker(side, launch).exists():
                        with turn, contextlib.suppress(Exception):
                            self.compile(side, launch)
                        self.marker(side, launch).touch()
            finally:
                os._exit(0)

    def compile(self, side: str, launch: Launch) -> None:
        def note(*, times: Any, cache_hit: bool, **others: Any) -> None:
            spent = sum(took for stage, took in times.lowering_stages if stage in ("ttgir", "llir", "ptx"))
            if not cache_hit:
                with (self.folder / "compiles").open("a") as file:
                    file.write(json.dumps([launch.identity(), launch.config, side, spent / 1000]) + "\n")

        triton.knobs.compilation.listener = note
        compiled = launch.compile()
        if side == "ours":
            self.to_load.put(str(_binary_of(compiled)))

    def result(self, side: str, launch: Launch) -> Any:
        _await(self.marker(side, launch), 120)
        use(side)
        compiled = launch.compile()
        if side == "ours":
            _await(_binary_of(compiled).with_suffix(".loaded"), 30)
        launch.runner(compiled)
        return compiled


class Judge:
    def __init__(self, folder: Path, cores: Any, to_load: Any, recorded: dict[str, Any], retune: str) -> None:
        self.folder, self.cores, self.recorded, self.retune = folder, cores, recorded, retune
        self.gpu = Gpu(folder)
        self.compilers = Compilers(folder, self.gpu, to_load)
        self.operator = ""
        self.best: dict[str, dict[str, Any]] = {}
        self.sequence: list[dict[str, Runner]] = []
        torch.autograd.set_multithreading_enabled(False)

    def run(self, operator: str, sizes: Sizes) -> None:
        self.operator, self.sequence = operator, []
        self.gpu.take()
        try:
            self.look_ahead(sizes)
            intercept(self.handle)
            torch.manual_seed(0)
            OPERATORS[operator](sizes)
            if all(len(each) == len(SIDES) for each in self.sequence):
                times = self.gpu.time([self.replayer(side) for side in SIDES], 5)
                (self.folder / f"{operator}.whole").write_text(json.dumps(dict(zip(SIDES, times, strict=True))))
            self.sequence = []
            torch.cuda.empty_cache()
        finally:
            self.gpu.give()

    def look_ahead(self, sizes: Sizes) -> None:
        """Runs the operator without its kernels, to start compiling them all."""
        found: list[list[Launch]] = []
        intercept(found.append)
        OPERATORS[self.operator](sizes)
        with self.gpu.released():
            for side in SIDES:
                wanted = [each for launches in found for each in self.first_round(launches, side)]
                self.compilers.start(side, wanted, self.cores if len(wanted) > 2 * FORKS else contextlib.nullcontext())
        found.clear()

    def replayer(self, side: str) -> Runner:
        def replay() -> None:
            for runners in self.sequence:
                runners[side]()

        return replay

    def handle(self, launches: list[Launch]) -> None:
        identity = launches[0].identity()
        with torch.no_grad():
            if identity not in self.best:
                self.best[identity] = self.judge(identity, launches)
            by_config = {launch.config: launch for launch in launches}
            runners = {side: by_config[config].runner(code) for side, (config, code) in self.best[identity].items()}
            self.sequence.append(runners)
            runners["triton"]()

    def candidates(self, launches: list[Launch], side: str) -> list[Launch]:
        known = {} if self.retune in (side, "both") else self.recorded.get(launches[0].identity(), {})
        return [launch for launch in launches if launch.config == known.get(side)] or launches

    def first_round(self, launches: list[Launch], side: str) -> list[Launch]:
        worst_first = sorted(
            self.candidates(launches, side), key=lambda each: -abs(each.keywords.get("num_stages", 2) - 2.1)
        )
        return list({_shape_of(each.config): each for each in worst_first}.values())

    @contextlib.contextmanager
    def watched(self, marker: Path) -> Iterator[None]:
        """A fault or a hang ends this process, and the marker makes the next one skip that config."""
        marker.touch()
        signal.alarm(HUNG_AFTER_SECONDS)
        try:
            yield
            torch.cuda.synchronize()
        except Exception as error:
            marker.write_text(str(error)[:600])
            os._exit(1)
        signal.alarm(0)
        marker.unlink()

    def try_configs(self, side: str, launches: list[Launch], memory: Memory, rows: dict[str, Any]) -> dict[str, Any]:
        """Gives the code of each config that runs, and fills in its row."""
        code: dict[str, Any] = {}
        if not launches:
            return code
        with self.gpu.released():
            self.compilers.start(side, launches, contextlib.nullcontext())
            for launch in launches:
                try:
                    code[launch.config] = self.compilers.result(side, launch)
                except Exception as error:
                    rows[launch.config] = {"refused": str(error)[:600]}
        for launch in [each for each in launches if each.config in code]:
            compiled, marker = code[launch.config], self.compilers.marker(side, launch).with_suffix(".fault")
            row = rows[launch.config] = {"registers": compiled.n_regs, "spills": compiled.n_spills}
            row["warps"] = getattr(compiled.module, "warps", compiled.metadata.num_warps)
            if marker.exists():
                row["fault"] = marker.read_text() or "it hangs"
                del code[launch.config]
                continue
            with self.watched(marker):
                run = launch.runner(compiled)
                if side == "ours":
                    row["error"] = memory.error_of(run)
                row["time"] = self.gpu.time([run], 3)[0]
        return code

    def finalists(self, side: str, launches: list[Launch], memory: Memory, rows: dict[str, Any]) -> dict[str, Any]:
        code = self.try_configs(side, self.first_round(launches, side), memory, rows)

        def fastest() -> list[str]:
            return sorted(code, key=lambda config: rows[config]["time"])[:FINALISTS]

        shapes = {_shape_of(config) for config in fastest()}
        others = [each for each in self.candidates(launches, side) if each.config not in rows]
        code |= self.try_configs(side, [each for each in others if _shape_of(each.config) in shapes], memory, rows)
        return {config: code[config] for config in fastest()}

    def check_again(self, by_config: dict[str, Launch], memory: Memory, rows: dict[str, Any]) -> None:
        """Some configs use an input as scratch. So one that differs from Triton's best is held against its own twin."""
        for config in [config for config, row in rows.items() if row.get("error", 0) > TOLERANCE]:
            launch, runners = by_config[config], {}
            with self.gpu.released(), contextlib.suppress(triton.OutOfResources):
                for side in SIDES:
                    self.compilers.start(side, [launch], contextlib.nullcontext())
                    runners[side] = launch.runner(self.compilers.result(side, launch))
            if len(runners) == len(SIDES):
                memory.expect(runners["triton"])
                rows[config]["error"] = memory.error_of(runners["ours"])

    def judge(self, identity: str, launches: list[Launch]) -> dict[str, Any]:
        result: dict[str, Any] = {"operator": self.operator, "identity": identity, "configs": {s: {} for s in SIDES}}
        by_config = {launch.config: launch for launch in launches}
        memory, best = Memory(launches[0]), {}
        for side in SIDES:
            code = self.finalists(side, launches, memory, result["configs"][side])
            if not code:
                break
            runners = {config: by_config[config].runner(compiled) for config, compiled in code.items()}
            times = self.gpu.time(list(runners.values()), 7) if len(code) > 1 else [0.0]
            winner = list(code)[times.index(min(times))]
            best[side] = winner, code[winner]
            if side == "triton":
                memory.expect(runners[winner])
                for config, run in runners.items():
                    result["configs"][side][config]["error"] = memory.error_of(run)
        self.check_again(by_config, memory, result["configs"]["ours"])
        result["has_dot"] = "tt.dot" in best["triton"][1].asm["ttir"]
        result["best"] = {side: config for side, (config, _) in best.items()}
        times = self.gpu.time([by_config[config].runner(compiled) for config, compiled in best.values()], 15)
        result["times"] = dict(zip(best, times, strict=True))
        (self.folder / f"{identity}.json").write_text(json.dumps(result))
        memory.restore()
        return best
