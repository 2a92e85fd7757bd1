"""The table of a run of the judges, from the files in its folder."""

import json
import statistics
from pathlib import Path
from typing import Any

# Rounding to bf16 alone moves a result by 2e-3.
TOLERANCE = 1e-2


def results_in(folder: Path) -> list[dict[str, Any]]:
    results = [json.loads(path.read_text()) for path in folder.glob("*-*.json")]
    return sorted(results, key=lambda result: (not result["has_dot"], result["operator"], result["identity"]))


def problems_of(result: dict[str, Any]) -> list[str]:
    found = []
    # Atomics in bf16 make two runs of Triton's own code differ.
    tolerance = max(TOLERANCE, 3 * result["configs"]["triton"][result["best"]["triton"]]["error"])
    for config, row in result["configs"]["ours"].items():
        if "fault" in row or row.get("error", 0) > tolerance:
            found.append(f"WRONG {result['identity']} {config}: {row.get('fault') or row['error']}")
        elif "refused" in row and "refused" not in result["configs"]["triton"].get(config, {"refused": "untried"}):
            found.append(f"refused {result['identity']} {config}: {row['refused'].splitlines()[0]}")
    return found


def compile_ratios(folder: Path) -> list[float]:
    """Our time from TTIR to PTX over Triton's, for each config that both compiled."""
    lines = (folder / "compiles").read_text().splitlines() if (folder / "compiles").exists() else []
    times = {(identity, config, side): took for identity, config, side, took in map(json.loads, lines)}
    return [
        times[identity, config, "ours"] / took
        for (identity, config, side), took in times.items()
        if side == "triton" and (identity, config, "ours") in times
    ]


def report(folder: Path) -> bool:
    """Prints the table. False if any kernel is wrong."""
    results = results_in(folder)
    ratios: dict[bool, list[float]] = {True: [], False: []}
    print("| Operator | Kernel | Dot | Triton, µs | Ours, µs | Speed |\n|---|---|---|--:|--:|--:|")
    for result in results:
        theirs, ours = result["times"]["triton"], result["times"].get("ours")
        if ours:
            ratios[result["has_dot"]].append(theirs / ours)
        speed = f"{ours:.1f} | {theirs / ours:.2f}" if ours else "refused | "
        kernel = result["identity"].rpartition("-")[0]
        print(f"| {result['operator']} | `{kernel}` | {'yes' if result['has_dot'] else ''} | {theirs:.1f} | {speed} |")
    for path in sorted(folder.glob("*.whole")):
        print(f"all launches of {path.stem}, in µs: {path.read_text()}")
    problems = [problem for result in results for problem in problems_of(result)]
    print(*problems, sep="\n")
    print(f"{len(ratios[True]) + len(ratios[False])} of {len(results)} kernels compile through Tilewright")
    for has_dot, each in ratios.items():
        if each:
            print(
                f"{len(each)} {'with' if has_dot else 'without'} a dot: geometric mean "
                f"{statistics.geometric_mean(each):.3f}, least {min(each):.2f}, {sum(r < 0.9 for r in each)} under 0.9"
            )
    if compiles := compile_ratios(folder):
        print(f"from TTIR to PTX: {statistics.geometric_mean(compiles):.2f} of Triton's time, {len(compiles)} configs")
    return not any(problem.startswith("WRONG") for problem in problems)
