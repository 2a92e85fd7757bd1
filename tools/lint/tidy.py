"""Runs clang-tidy on the given sources that a build has compiled, and so on the headers that they include.

A clean verdict is kept under a hash of the tool, its settings, the command and the project's files that the source
read, so that only what has changed is checked again.
"""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[2]
VERDICTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright-lint"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def inputs_by_source(build: Path) -> dict[Path, set[Path]]:
    """The project's files that each source read, from ninja's log, which lists an object's source first."""
    resolve = functools.cache(lambda name: (build / name).resolve())
    inputs: dict[Path, set[Path]] = {}
    for block in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        paths = [resolve(line.strip()) for line in block.splitlines() if line.startswith(" ")]
        for source in (path for path in paths if path.suffix == ".cpp"):
            own = (path for path in paths if path.is_relative_to(ROOT) or path.is_relative_to(build))
            inputs.setdefault(source, set()).update(path for path in own if path.suffix not in (".pch", ".hxx"))
    return inputs


def verdict_file(source: Path, command: str, inputs: set[Path], tool: str) -> Path:
    settings = {folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)}
    text = "\n".join([tool, command, *(f"{path} {digest(path)}" for path in sorted(inputs | settings))])
    return VERDICTS / hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(build: Path, source: Path, verdict: Path) -> bool:
    run = subprocess.run([TIDY, "--quiet", "-p", build / "lint", source], capture_output=True, text=True)
    if run.returncode == 0:
        verdict.touch()
    else:
        print(run.stdout or run.stderr, flush=True)
    return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    build = options.build.resolve()

    database = json.loads((build / "compile_commands.json").read_text())
    # Given several commands for a source, clang-tidy would check it once for each.
    first_entries = {Path(entry["file"]).resolve(): entry for entry in reversed(database)}
    commands = {source: entry["command"] for source, entry in first_entries.items()}
    (build / "lint").mkdir(exist_ok=True)
    (build / "lint/compile_commands.json").write_text(json.dumps(list(first_entries.values())))
    inputs, tool = inputs_by_source(build), output_of(TIDY, "--version").partition("Host CPU")[0]
    sources = [path for path in map(Path.resolve, options.files) if path in commands]
    if unbuilt := [str(source.relative_to(ROOT)) for source in sources if source not in inputs]:
        print("error: build these before linting them:", *unbuilt, file=sys.stderr)
        return 1

    VERDICTS.mkdir(parents=True, exist_ok=True)
    verdicts = {source: verdict_file(source, commands[source], inputs[source], tool) for source in sources}
    due = [source for source in sources if not verdicts[source].exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(lambda source: check(build, source, verdicts[source]), due)).count(False)
    print(f"clang-tidy: {len(sources)} files, {len(sources) - len(due)} unchanged, {failed} with findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
