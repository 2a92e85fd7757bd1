"""A real model, which llama-quantize quantises."""

import os
import re

import smollm2

# The model cannot have learnt this by heart, which would make any back end's perplexity about 1.
TEXT = """The ferry left the harbour an hour late, because the fog had not lifted and the pilot would not risk the narrow
channel. Most of the passengers stayed below, where it was warm and there was tea. A few stood at the rail and watched the
town disappear. One of them, a woman with a green suitcase, had not been back to the island for twenty years. She
remembered the school, the smell of the nets drying on the wall, and the long walk up the hill to her grandmother's house.
She wondered whether anyone would know her face. When the engine slowed, she picked up the suitcase and went to stand by
the ramp, although there was still half a mile to go. The first thing that she saw was the church, and then the row of
white cottages below it. Somebody had painted the old shop blue. A dog was running along the pier, barking at the boat as
it did every morning, and a man in a yellow coat was waiting to catch the rope.
"""


def test_the_perplexity_of_smollm2_is_within_a_percent_of_the_cpus(llama, tmp_path):
    whole, path, text = tmp_path / "whole.gguf", tmp_path / "Q8_0.gguf", tmp_path / "text.txt"
    # llama-perplexity wants twice the tokens that it reads.
    text.write_text(2 * " ".join(TEXT.split()), encoding="utf-8")
    smollm2.write_gguf(whole, smollm2.read_tensors(), lambda _: smollm2.Type.BF16)
    llama.run("llama-quantize", whole, path, "Q8_0")

    def perplexity(**variables):
        arguments = ["-m", path, "-f", text, "-c", 128, "-b", 128, "--chunks", 1, "--no-warmup", "-v"]
        done = llama.run("llama-perplexity", *arguments, "--offline", **variables)
        return float(re.search(r"Final estimate: PPL = (\S+)", done.stdout + done.stderr)[1]), done.stderr

    expected, _ = perplexity(GGML_BACKEND_PATH=None)
    actual, log = perplexity(TW_DEVICE=os.environ.get("TW_DEVICE", "sim:unchecked"))
    print(f"perplexity {actual}, and {expected} on the CPU")
    assert "offloaded 31/31 layers" in log and "splits = 2" in log
    # A wrong tokenizer or a broken file would give thousands on both sides.
    assert 5 < expected < 50
    assert abs(actual / expected - 1) < 0.01
