"""Times llama.cpp on its CUDA back end and on ours, with llama-bench. docs/guide/llama-cpp.md gives the method.

./build_peer.sh peer
GGML_BACKEND_PATH=../lib/libggml-tilewright.so python3 llama_bench.py peer models
"""

import argparse
import json
import statistics
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import random_model

SIZES = {"8B": random_model.LLAMA_3_8B, "1B": random_model.LLAMA_3_1B}


@dataclass(frozen=True)
class Run:
    """One start of llama-bench, which gives a row for the prompt and one for decoding, unless their length is 0."""

    model: str
    mix: str
    prompt: int = 0
    generated: int = 0
    batch: int = 512
    # Which of its builds is the faster here.
    peer: str = "default"

    def __str__(self) -> str:
        return f"{self.model} {self.mix}" + (f", -ub {self.batch}" if self.batch != 512 else "")


RUNS = [
    Run("8B", "Q4_K_M", prompt=512, generated=128),
    Run("1B", "Q4_K_M", generated=128),
    Run("8B", "BF16", prompt=512, generated=128),
    Run("8B", "Q4_K_M", prompt=4096, batch=2048, peer="cublas"),
]


def tokens_per_second(folder: Path, model: Path, run: Run, device: str) -> dict[str, float]:
    """Medians, since a first repetition may still be loading kernels."""
    command = [str(folder / run.peer / "llama-bench"), "-m", str(model), "-dev", device, "-fa", "1", "-o", "json"]
    command += ["-ub", str(run.batch), "-p", str(run.prompt), "-n", str(run.generated)]
    return {
        f"prompt of {row['n_prompt']}" if row["n_prompt"] else "decoding": statistics.median(row["samples_ts"])
        for row in json.loads(subprocess.check_output(command, timeout=240))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path, help="the folder that build_peer.sh filled")
    parser.add_argument("models", type=Path, help="a folder for the GGUF files, 22 GB, which are kept")
    parser.add_argument("--only", default="", help="the runs whose title has this")
    parser.add_argument("--peer", default="CUDA0", help="the peer's device")
    parser.add_argument("--check", action="store_true", help="tiny models and few tokens, to try this script")
    options = parser.parse_args()
    options.models.mkdir(parents=True, exist_ok=True)

    print("| Llama 3, tokens/s | llama.cpp | Tilewright | Ratio |\n|---|--:|--:|--:|")
    for run in (run for run in RUNS if options.only in str(run)):
        sizes, work = SIZES[run.model], run
        if options.check:
            sizes = replace(sizes, layers=1, width=256, hidden=256, heads=4, key_heads=1, vocabulary=320)
            work = replace(run, prompt=min(run.prompt, 3), generated=min(run.generated, 2), batch=3)
        model = options.models / f"{run.model}-{run.mix}{'-check' if options.check else ''}.gguf"
        if not model.exists():
            random_model.write(model.with_suffix(".part"), sizes, run.mix)
            model.with_suffix(".part").rename(model)
        peer = tokens_per_second(options.programs, model, work, options.peer)
        ours = tokens_per_second(options.programs, model, work, "Tilewright0")
        for row in peer:
            print(f"| {run}, {row} | {peer[row]:,.0f} | {ours[row]:,.0f} | {ours[row] / peer[row]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
