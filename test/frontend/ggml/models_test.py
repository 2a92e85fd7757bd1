"""Whole models, whose logits llama-perplexity compares with those of the CPU's back end."""

import re

import pytest
from conftest import BUILD, ROOT

MOST_DIVERGENCE = 2e-4
STAND_IN = {"LD_LIBRARY_PATH": BUILD / "lib/stand_in", "TW_DEVICE": None}


@pytest.fixture
def compare(llama, tmp_path):
    """Checks the logits of 40 tokens in each of `sequences`, and gives the log."""

    def run(path, *options, sequences=1, **variables):
        exact = path if "BF16" in path.name else llama.exact(path)
        arguments = ["-f", ROOT / "LICENSE", "-c", 40, "-b", 40 * sequences, "--chunks", sequences]
        arguments += ["--kl-divergence-base", tmp_path / "logits", "--offline", *options]
        llama.run("llama-perplexity", "-m", exact, *arguments, GGML_BACKEND_PATH=None)
        done = llama.run("llama-perplexity", "-m", path, *arguments, "--kl-divergence", "-v", **variables)
        log = done.stdout + done.stderr
        divergences = re.findall(r"^ +\d+ +\S+ ± +\S+ +\S+ ± +\S+ +(\S+) ±", log, re.MULTILINE)
        assert len(divergences) == sequences, done.stdout + done.stderr[-1000:]
        assert abs(float(divergences[-1])) < MOST_DIVERGENCE
        return log

    return run


def splits_in(log):
    return {int(count) for count in re.findall(r"splits = (\d+)", log)}


# Each architecture meets each mix, and flash attention on and off both for prompts and for decoding.
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma3", "qwen3moe"])
@pytest.mark.parametrize(
    "mix, flash, batch", [("Q4_K_M", "on", 1), ("Q5_K_M", "on", 40), ("Q8_0", "off", 3), ("BF16", "off", 35)]
)
def test_a_model_runs_wholly_on_the_device(compare, model, architecture, mix, flash, batch):
    log = compare(model(architecture, mix), "-fa", flash, "-ub", batch)
    # llama.cpp always looks the embeddings up on the CPU.
    assert splits_in(log) == {2}
    assert "Tilewright: to prepare a graph" in log
    assert "Tilewright: to run a graph" not in log


def test_a_layer_decodes_in_six_steps_and_a_graph(compare, model):
    log = compare(model("llama", "Q8_0"), "-ub", 1, STAND_IN_GPUS="90", STAND_IN_DELAY=1, **STAND_IN)
    # Queries, keys and values are one step, and so are the gate and the up projection. The last layer also picks the
    # tokens that have logits, which parts its residual from its product, and then come a norm and the logits.
    assert "Tilewright: 15 steps are captured in a CUDA graph" in log


def test_layers_may_lie_on_two_gpus_and_the_cpu(compare, model):
    log = compare(model("qwen3", "Q8_0"), "-ngl", 2, "-ts", "1,1", "-ub", 35, STAND_IN_GPUS="90 86 75", **STAND_IN)
    assert "Tilewright0 model buffer" in log and "Tilewright1 model buffer" in log
    assert "Tilewright needs 8.0 or later" in log


@pytest.mark.parametrize("unified", [[], ["-kvu"]])
def test_sequences_share_a_batch(compare, model, unified):
    assert splits_in(compare(model("gemma3", "Q4_K_M"), "-ub", 60, *unified, sequences=3)) == {2}


@pytest.mark.parametrize("kind", ["q8_0", "bf16", "f8_e4m3"])
def test_other_caches(compare, model, kind):
    assert splits_in(compare(model("llama", "BF16"), "-ctk", kind, "-ctv", kind, "-fa", "on", "-ub", 20)) == {2}


def test_keys_and_values_may_differ_in_type(compare, model):
    compare(model("llama", "BF16"), "-ctk", "q5_1", "-ctv", "f16", "-ub", 20)


def test_a_format_that_is_declined_runs_on_the_cpu(compare, llama, model, tmp_path):
    path = tmp_path / "ternary.gguf"
    llama.run("llama-quantize", "--tensor-type", "ffn_up=tq2_0", model("llama", "BF16"), path, "Q8_0")
    assert min(splits_in(compare(path, "-ub", 20))) > 2


def test_a_second_start_compiles_nothing(llama, model, tmp_path):
    def compiled():
        arguments = ["-m", model("llama", "BF16"), "-p", 2, "-n", 0, "-r", 1, "-v"]
        log = llama.run("llama-bench", *arguments, TW_CACHE_DIR=tmp_path / "cache").stderr
        return [int(count) for count in re.findall(r"(\d+) kernels were compiled", log)]

    assert sum(compiled()) > 0
    again = compiled()
    assert again and not any(again)


def test_another_ggml_is_refused_by_name(llama, preload):
    other = preload('const char* ggml_commit(void) { return "0123abc"; }')
    done = llama.run("llama-bench", "--list-devices", LD_PRELOAD=other)
    assert re.search(
        r"has ggml \S+ at commit 0123abc, and the back end is only for ggml \S+ at commit \w+", done.stderr
    )
    assert "Tilewright0" not in done.stdout


def test_the_simulator_is_not_used_unasked(llama):
    done = llama.run("llama-bench", "--list-devices", STAND_IN_GPUS="75", **STAND_IN)
    assert "Tilewright needs 8.0 or later" in done.stderr
    assert "Tilewright0" not in done.stdout
