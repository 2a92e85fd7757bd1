import importlib.util
import os

import pytest

if not all(importlib.util.find_spec(name) for name in ("torch", "triton")):
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="module", autouse=True)
def device(tmp_path_factory):
    """Where the tensors go: on a GPU if there is one, and else on the CPU, for `sim`."""
    import tilewright.triton
    import torch

    os.environ["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton"))
    tilewright.triton.enable()
    yield "cuda" if torch.cuda.is_available() else "cpu"
    tilewright.triton.disable()


@pytest.fixture(autouse=True)
def seed():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def on_sim(device):
    import tilewright.triton

    tilewright.triton.enable(device="sim")
    yield
    tilewright.triton.enable()
