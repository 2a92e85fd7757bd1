"""Runs SmolLM2-135M through docs/examples/llama, and compares its logits with those of a decoder in NumPy.

The `gguf` package writes the checkpoint, as it is and quantised. The reference reads Hugging Face's tensors, pairs the
halves of each head as that model does, and keeps no cache. tools/test_model.sh runs this.
"""

import json
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import safetensors
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Type = gguf.GGMLQuantizationType

PROMPT, ANSWER, STEPS = ("One", ",", "Ġtwo", ",", "Ġthree", ","), "Ġfour", 3
# The values have another format than the queries and keys, as in Q4_K_M. A width of 576 rules out the K-quants.
MIXED = {
    "embed_tokens": Type.Q8_0, "q_proj": Type.Q5_0, "k_proj": Type.Q5_0, "v_proj": Type.Q8_0, "o_proj": Type.Q5_1,
    "gate_proj": Type.Q4_1, "up_proj": Type.Q4_1, "down_proj": Type.Q4_0,
}  # fmt: skip


def download(name: str) -> Path:
    return Path(huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M", name))


CONFIG = json.loads(download("config.json").read_text(encoding="utf-8"))
HEADS, KEY_HEADS = CONFIG["num_attention_heads"], CONFIG["num_key_value_heads"]
HEAD_SIZE, LAYERS = CONFIG["hidden_size"] // HEADS, CONFIG["num_hidden_layers"]


def read_tensors() -> dict[str, Floats]:
    return {
        name: (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(download("model.safetensors").read_bytes())
    }


def read_vocabulary() -> dict[str, int]:
    return json.loads(download("vocab.json").read_text(encoding="utf-8"))


def add_tokenizer(writer: gguf.GGUFWriter) -> None:
    vocabulary = read_vocabulary()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.__getitem__))
    writer.add_token_merges(download("merges.txt").read_text(encoding="utf-8").splitlines()[1:])
    writer.add_bos_token_id(CONFIG["bos_token_id"])
    writer.add_eos_token_id(CONFIG["eos_token_id"])


def write_gguf(path: Path, tensors: dict[str, Floats], type_of: Callable[[str], Type]) -> dict[str, Floats]:
    """Gives the tensors as the file holds them."""
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(CONFIG["hidden_size"])
    writer.add_feed_forward_length(CONFIG["intermediate_size"])
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_rope_freq_base(CONFIG["rope_theta"])
    writer.add_layer_norm_rms_eps(CONFIG["rms_norm_eps"])
    writer.add_context_length(CONFIG["max_position_embeddings"])
    add_tokenizer(writer)
    held = {}
    for name, values in tensors.items():
        role = name.split(".")[-2]
        kind = type_of(role) if values.ndim == 2 else Type.F32
        stored = gguf.quantize(values, kind)
        held[name] = gguf.dequantize(stored, kind)
        if role in ("q_proj", "k_proj"):  # in GGUF, neighbouring rows rotate together
            stored = stored.reshape(-1, 2, HEAD_SIZE // 2, stored.shape[1]).swapaxes(1, 2).reshape(stored.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return held


def reference_logits(tensors: dict[str, Floats], tokens: list[int]) -> Floats:
    """After each token, computed in float64."""
    count = len(tokens)
    angles = np.arange(count)[:, None] * CONFIG["rope_theta"] ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)

    def times(x: Floats, name: str) -> Floats:
        return x @ tensors[f"model.{name}.weight"].T

    def norm(x: Floats, name: str) -> Floats:
        return x / np.sqrt((x * x).mean(1, keepdims=True) + CONFIG["rms_norm_eps"]) * tensors[f"model.{name}.weight"]

    def heads(x: Floats, name: str) -> Floats:
        own = times(x, name).reshape(count, -1, HEAD_SIZE).swapaxes(0, 1)
        return own.repeat(HEADS // len(own), 0)

    def rotate(x: Floats) -> Floats:
        a, b = np.split(x, 2, -1)
        return np.concatenate([a * np.cos(angles) - b * np.sin(angles), a * np.sin(angles) + b * np.cos(angles)], -1)

    x = tensors["model.embed_tokens.weight"][tokens].astype(np.float64)
    for layer in (f"layers.{number}" for number in range(LAYERS)):
        q, k, v = (heads(norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn.{name}_proj") for name in "qkv")
        scores = np.where(np.tri(count), rotate(q) @ rotate(k).swapaxes(1, 2) / HEAD_SIZE**0.5, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        attended = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + times(attended, f"{layer}.self_attn.o_proj")
        gate, up = (
            times(norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp.{name}_proj") for name in ("gate", "up")
        )
        x = x + times(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return times(norm(x, "norm"), "embed_tokens")


def check_damaged(program: str, path: Path) -> None:
    whole = path.read_bytes()

    def with_key(key: str, value: float) -> bytes:
        count = int.from_bytes(whole[16:24], "little") + 1
        entry = struct.pack(f"<QQ{len(key)}sIf", count, len(key), key.encode(), gguf.GGUFValueType.FLOAT32, value)
        return whole[:16] + entry + whole[24:5_000_000]

    for damaged, message in (
        (b"GGML" + whole[4:100], "is not a GGUF file"),
        (whole[:200], "ends within its header"),
        (whole[:24] + b"\xff" * 8, "ends within its header"),
        (whole[:5_000_000], "ends within token_embd.weight"),
        (whole[:5_000_000].replace(b"\0llama", b"\0gemma", 1), "is not of the architecture llama"),
        (with_key("llama.rope.scale_linear", 4), "scales RoPE"),
        (with_key("llama.rope.scaling.factor", 4), "scales RoPE"),
        (with_key("llama.rope.scaling.attn_factor", 1.2), "scales RoPE"),
        (with_key("llama.rope.scaling.factor", 1), "ends within token_embd.weight"),
    ):
        path.write_bytes(damaged)
        run = subprocess.run([program, path, "1", "1"], capture_output=True, text=True, check=False)
        assert run.returncode == 1 and message in run.stderr, (message, run.stderr)


def main(program: str) -> None:
    vocabulary = read_vocabulary()
    prompt, tensors = [vocabulary[word] for word in PROMPT], read_tensors()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        # The tolerances are shares of the logits' deviation. With quantised weights the operands have 16 bits.
        for title, type_of, tolerance in (("BF16", lambda _: Type.BF16, 5e-4), ("quantised", MIXED.__getitem__, 2e-2)):
            held = write_gguf(path, tensors, type_of)
            written = subprocess.check_output([program, path, str(STEPS), *map(str, prompt)])
            logits = np.frombuffer(written, "<f4").reshape(STEPS, -1)
            chosen = logits.argmax(1).tolist()
            expected = reference_logits(held, prompt + chosen[:-1])[-STEPS:]
            error = np.abs(logits - expected).max() / expected.std()
            print(f"{title}: tokens {chosen}, greatest error {error:.1e}")
            assert error <= tolerance
            assert chosen[0] == vocabulary[ANSWER]
        check_damaged(program, path)


if __name__ == "__main__":
    main(sys.argv[1])
