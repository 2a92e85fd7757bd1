"""Writes GGUF files with random weights, in the mixes of formats that llama-quantize gives."""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

MIXES = {"Q4_K_M": Type.Q4_K, "Q5_K_M": Type.Q5_K, "Q8_0": Type.Q8_0, "BF16": Type.BF16}
# For blocks of random bytes: where their f16 scales are, and values that give a mean of 0 and a deviation near 1.
SCALES = {
    Type.Q4_K: (0, [1 / 260, 7.5 / 260]),
    Type.Q5_K: (0, [1 / 530, 15.5 / 530]),
    Type.Q6_K: (208, [1 / 1370]),
    Type.Q8_0: (0, [1 / 74]),
}
# A larger matrix repeats its rows.
MOST_RANDOM_ROWS = 1021


@dataclass(frozen=True)
class Sizes:
    """`architecture` is llama, qwen3, gemma3 or qwen3moe."""

    architecture: str
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0
    window: int = 0


LLAMA_3_8B = Sizes("llama", 32, 4096, 14336, 32, 8, 128, 128256)
LLAMA_3_1B = Sizes("llama", 16, 2048, 8192, 32, 8, 64, 128256)


def random_matrix(random: np.random.Generator, kind: Type, shape: tuple[int, ...]) -> NDArray[np.generic]:
    """As the file holds it. Its product with numbers of deviation 1 has that deviation too."""
    rows, cols = min(int(np.prod(shape[:-1])), MOST_RANDOM_ROWS), shape[-1]
    if kind in SCALES:
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        first, scales = SCALES[kind]
        blocks = random.integers(0, 256, (rows, cols // weights, size), np.uint8)
        blocks[..., first : first + 2 * len(scales)] = (np.array(scales) / cols**0.5).astype("<f2").view(np.uint8)
        stored = blocks.reshape(rows, -1)
    else:
        stored = gguf.quantize((random.standard_normal((rows, cols)) / cols**0.5).astype(np.float32), kind)
    return np.resize(stored, (*shape[:-1], stored.shape[-1]))


def describe(writer: gguf.GGUFWriter, sizes: Sizes) -> None:
    writer.add_context_length(8192)
    writer.add_block_count(sizes.layers)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.hidden)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.key_heads)
    writer.add_key_length(sizes.head_size)
    writer.add_value_length(sizes.head_size)
    writer.add_rope_dimension_count(sizes.head_size)
    writer.add_rope_freq_base(500000)
    writer.add_layer_norm_rms_eps(1e-5)
    if sizes.window:
        writer.add_sliding_window(sizes.window)
    if sizes.experts:
        writer.add_expert_count(sizes.experts)
        writer.add_expert_used_count(sizes.experts_used)
        writer.add_expert_feed_forward_length(sizes.hidden)

    # Text is split into its bytes.
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    rest = range(len(tokens), sizes.vocabulary)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"<{number}>" for number in rest])
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * len(rest))
    writer.add_token_scores([0.0] * sizes.vocabulary)


def write(path: Path, sizes: Sizes, mix: str) -> None:
    writer, random = gguf.GGUFWriter(path, sizes.architecture), np.random.default_rng(1)
    describe(writer, sizes)
    usual = MIXES[mix]
    finer = Type.Q6_K if mix.endswith("_K_M") else usual

    def matrix(name: str, kind: Type, *shape: int) -> None:
        writer.add_tensor(f"{name}.weight", random_matrix(random, kind, shape), raw_dtype=kind)

    def gains(name: str, count: int) -> None:
        writer.add_tensor(f"{name}.weight", random.uniform(0.5, 1.5, count).astype(np.float32))

    width, queries, keys = sizes.width, sizes.heads * sizes.head_size, sizes.key_heads * sizes.head_size
    matrix("token_embd", usual, sizes.vocabulary, width)
    matrix("output", finer, sizes.vocabulary, width)
    gains("output_norm", width)
    if sizes.architecture == "llama":
        gains("rope_freqs", sizes.head_size // 2)
    for layer in range(sizes.layers):
        # Half of the layers have finer values and down projections.
        eighth = sizes.layers // 8
        is_fine = layer < eighth or layer >= 7 * sizes.layers // 8 or (layer - eighth) % 3 == 2
        own, block = finer if is_fine else usual, f"blk.{layer}"
        gains(f"{block}.attn_norm", width)
        gains(f"{block}.ffn_norm", width)
        matrix(f"{block}.attn_q", usual, queries, width)
        matrix(f"{block}.attn_k", usual, keys, width)
        matrix(f"{block}.attn_v", own, keys, width)
        matrix(f"{block}.attn_output", usual, width, queries)
        if sizes.architecture != "llama":
            gains(f"{block}.attn_q_norm", sizes.head_size)
            gains(f"{block}.attn_k_norm", sizes.head_size)
        if sizes.architecture == "gemma3":
            gains(f"{block}.post_attention_norm", width)
            gains(f"{block}.post_ffw_norm", width)
        stack, suffix = ((sizes.experts,), "_exps") if sizes.experts else ((), "")
        if sizes.experts:
            matrix(f"{block}.ffn_gate_inp", Type.F32, sizes.experts, width)
        matrix(f"{block}.ffn_gate{suffix}", usual, *stack, sizes.hidden, width)
        matrix(f"{block}.ffn_up{suffix}", usual, *stack, sizes.hidden, width)
        matrix(f"{block}.ffn_down{suffix}", own, *stack, width, sizes.hidden)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
