"""These tests run llama.cpp's own programs with the back end. tools/test_ggml.sh builds both, and starts them."""

import os
import subprocess
from pathlib import Path

import pytest
import random_model

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"


class LlamaCpp:
    """Starts llama.cpp's programs. A variable that is None is left out."""

    folder = BUILD / "llama.cpp/bin"

    def environment(self, **variables):
        defaults = {"GGML_BACKEND_PATH": BUILD / "lib/libggml-tilewright.so", "TW_DEVICE": "sim"}
        return {name: str(value) for name, value in (defaults | os.environ | variables).items() if value is not None}

    def run(self, program, *arguments, check=True, **variables):
        command = [self.folder / program, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment(**variables), capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0 or not check, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    def exact(self, path):
        """The same weights in F32. With blocks the CPU would round its activations to 8 bits."""
        widened = path.with_suffix(".f32")
        if not widened.exists():
            self.run("llama-quantize", "--allow-requantize", path, widened, "F32")
        return widened


@pytest.fixture(scope="session")
def llama():
    return LlamaCpp()


@pytest.fixture(scope="session")
def preload(tmp_path_factory):
    """Gives a library that replaces one of ggml's functions, for LD_PRELOAD."""

    def build(definition):
        library = tmp_path_factory.mktemp("preload") / "replacement.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=definition, text=True, check=True)
        return library

    return build


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Gives the file of a small model with random weights."""
    folder = tmp_path_factory.mktemp("models")

    def file_of(architecture, mix):
        path = folder / f"{architecture}-{mix}.gguf"
        experts, used = (8, 2) if architecture.endswith("moe") else (0, 0)
        window = 16 if architecture == "gemma3" else 0
        if not path.exists():
            sizes = random_model.Sizes(architecture, 2, 256, 512, 4, 2, 64, 320, experts, used, window)
            random_model.write(path, sizes, mix)
        return path

    return file_of
