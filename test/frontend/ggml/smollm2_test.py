"""A real model, as it is and as llama-quantize quantises it."""

import os
import re

import pytest
import smollm2

# The model cannot have learnt this by heart, which would make any back end's perplexity about 1.
TEXT = """
The ferry left the harbour an hour late, because the fog had not lifted and the pilot would not risk the narrow
channel. Most of the passengers stayed below, where it was warm and there was tea. A few stood at the rail and watched
the town disappear. One of them, a woman with a green suitcase, had not been back to the island for twenty years. She
remembered the school, the smell of the nets drying on the wall, and the long walk up the hill to her grandmother's
house. She wondered whether anyone would know her face. When the engine slowed, she picked up the suitcase and went to
stand by the ramp, although there was still half a mile to go. The first thing that she saw was the church, and then
the row of white cottages below it. Somebody had painted the old shop blue. A dog was running along the pier, barking
at the boat as it did every morning, and a man in a yellow coat was waiting to catch the rope.
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm2")
    smollm2.write_gguf(path / "BF16.gguf", smollm2.read_tensors(), lambda _: smollm2.Type.BF16)
    # llama-perplexity wants twice the tokens that it reads.
    (path / "text.txt").write_text(2 * " ".join(TEXT.split()), encoding="utf-8")
    return path


def perplexities(llama, folder, ours, on_cpu):
    def run(name, **variables):
        arguments = ["-m", folder / name, "-f", folder / "text.txt", "-c", 128, "-b", 128, "--chunks", 1, "--no-warmup"]
        done = llama.run("llama-perplexity", *arguments, "--offline", "-v", **variables)
        return float(re.search(r"Final estimate: PPL = (\S+)", done.stdout + done.stderr)[1]), done.stderr

    expected, _ = run(on_cpu, GGML_BACKEND_PATH=None)
    actual, log = run(ours, TW_DEVICE=os.environ.get("TW_DEVICE", "sim:unchecked"))
    print(f"perplexity {actual}, and {expected} on the CPU")
    assert "offloaded 31/31 layers" in log and "splits = 2" in log
    # A wrong tokenizer or a broken file would give thousands on both sides.
    assert 5 < expected < 50
    return actual, expected


def test_the_perplexity_is_within_a_percent_of_the_cpus(llama, folder):
    actual, expected = perplexities(llama, folder, "BF16.gguf", "BF16.gguf")
    assert actual == pytest.approx(expected, rel=0.01)


def test_quantised_it_is_that_of_the_same_weights_in_f32(llama, folder):
    """On blocks the CPU rounds its activations to 8 bits, which alone moves this perplexity by about a percent."""
    llama.run("llama-quantize", folder / "BF16.gguf", folder / "Q4_K_M.gguf", "Q4_K_M")
    actual, expected = perplexities(llama, folder, "Q4_K_M.gguf", llama.exact(folder / "Q4_K_M.gguf").name)
    assert actual == pytest.approx(expected, rel=0.002)
