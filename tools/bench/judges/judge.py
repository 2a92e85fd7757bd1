"""Tunes one launch on each compiler, checks our result in every config against Triton's, and times the two best."""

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

Runner = Callable[[], None]
SIDES = ("triton", "ours")
FORKS = 8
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

    def time(self, runners: list[Runner], repeats: int) -> list[float]:
        """Medians in microseconds. The runners take turns, each with a cold L2, and the queue is full before it starts."""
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

    def error(self) -> float:
        """The worst relative error of a tensor, by norm, over the elements that either side wrote."""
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


class Judge:
    def __init__(self, folder: Path, cores: Any, to_load: Any, recorded: dict[str, Any], retune: str) -> None:
        self.folder, self.cores, self.to_load, self.recorded, self.retune = folder, cores, to_load, recorded, retune
        self.gpu = Gpu(folder)
        self.operator = ""
        self.best: dict[str, dict[str, Any]] = {}
        self.sequence: list[dict[str, Runner]] = []
        torch.autograd.set_multithreading_enabled(False)
        intercept(self.handle)

    def run(self, operator: str, sizes: Sizes) -> None:
        self.operator, self.sequence = operator, []
        self.gpu.take()
        try:
            torch.manual_seed(0)
            OPERATORS[operator](sizes)
            if all(len(each) == len(SIDES) for each in self.sequence):
                times = self.gpu.time([self.replayer(side) for side in SIDES], 5)
                (self.folder / f"{operator}.whole").write_text(json.dumps(dict(zip(SIDES, times, strict=True))))
            self.sequence = []
            torch.cuda.empty_cache()
        finally:
            self.gpu.give()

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

    def candidates(self, identity: str, launches: list[Launch], side: str) -> list[Launch]:
        recorded = None if self.retune in (side, "both") else self.recorded.get(identity, {}).get(side)
        return [launch for launch in launches if launch.config == recorded] or launches

    def compile_in_forks(self, identity: str, side: str, launches: list[Launch]) -> list[int]:
        """Fills the disk caches, and notes the time from TTIR to PTX. A fork cannot use the GPU."""
        launches[0].function.device_caches[triton.runtime.driver.active.get_current_device()]  # noqa: B018
        children = []
        for first in range(min(FORKS, len(launches))):
            if child := os.fork():
                children.append(child)
                continue
            try:
                os.nice(10)
                self.gpu.lock.close()
                active = triton.runtime.driver.active
                active.get_current_device, active.get_current_stream = lambda: 0, lambda device: 0
                for launch in launches[first::FORKS]:
                    with self.cores, contextlib.suppress(Exception):
                        self.compile_one(identity, side, launch)
            finally:
                os._exit(0)
        return children

    def compile_one(self, identity: str, side: str, launch: Launch) -> None:
        def note(*, times: Any, cache_hit: bool, **others: Any) -> None:
            spent = sum(took for stage, took in times.lowering_stages if stage in ("ttgir", "llir", "ptx"))
            if not cache_hit:
                with (self.folder / "compiles").open("a") as file:
                    file.write(json.dumps([identity, launch.config, side, spent / 1000]) + "\n")

        triton.knobs.compilation.listener = note
        compiled = launch.compile()
        if side == "ours":
            self.to_load.put(compiled.metadata_group[f"{compiled.name[:150]}.tilewright"])

    def prepare(self, identity: str, launches: list[Launch], rows: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The code of each side for each config that it can run."""
        children = []
        for side in reversed(SIDES):
            use(side)
            children += self.compile_in_forks(identity, side, self.candidates(identity, launches, side))
        for child in children:
            os.waitpid(child, 0)
        code: dict[str, dict[str, Any]] = {side: {} for side in SIDES}
        for side in SIDES:
            use(side)
            for launch in self.candidates(identity, launches, side):
                row = rows[side].setdefault(launch.config, {})
                try:
                    compiled = launch.compile()
                    if side == "ours":
                        self.await_load(Path(compiled.metadata_group[f"{compiled.name[:150]}.tilewright"]))
                    launch.runner(compiled)
                except Exception as error:
                    row["refused"] = str(error)[:600]
                    continue
                code[side][launch.config] = compiled
                row.update(registers=compiled.n_regs, spills=compiled.n_spills, shared=compiled.metadata.shared)
        return code

    @staticmethod
    def await_load(binary: Path) -> None:
        deadline = time.monotonic() + 30
        while not binary.with_suffix(".loaded").exists() and time.monotonic() < deadline:
            time.sleep(0.02)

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

    def judge(self, identity: str, launches: list[Launch]) -> dict[str, Any]:
        rows: dict[str, Any] = {side: {} for side in SIDES}
        self.gpu.give()
        code = self.prepare(identity, launches, rows)
        self.gpu.take()
        by_config = {launch.config: launch for launch in launches}
        memory, best = Memory(launches[0]), {}
        for side in SIDES:
            runners = {}
            for config, compiled in code[side].items():
                marker = self.folder / f"{identity} {side} {config}.fault"
                if marker.exists():
                    rows[side][config]["fault"] = marker.read_text() or "it hangs"
                    continue
                with self.watched(marker):
                    run = runners[config] = by_config[config].runner(compiled)
                    memory.restore()
                    run()
                    if side == "ours":
                        rows[side][config]["error"] = memory.error()
                    rows[side][config]["time"] = self.gpu.time([run], 3)[0]
            if not runners:
                break
            finalists = sorted(runners, key=lambda config: rows[side][config]["time"])[:3]
            times = self.gpu.time([runners[config] for config in finalists], 7) if len(finalists) > 1 else [0.0]
            winner = finalists[times.index(min(times))]
            best[side] = winner, code[side][winner]
            if side == "triton":
                memory.restore()
                runners[winner]()
                memory.expected = [each.clone() for each in memory.live]
        result = {"operator": self.operator, "identity": identity, "configs": rows}
        result["has_dot"] = "tt.dot" in best["triton"][1].asm["ttir"]
        result["best"] = {side: config for side, (config, _) in best.items()}
        times = self.gpu.time([by_config[config].runner(compiled) for config, compiled in best.values()], 15)
        result["times"] = dict(zip(best, times, strict=True))
        (self.folder / f"{identity}.json").write_text(json.dumps(result))
        memory.restore()
        return best
