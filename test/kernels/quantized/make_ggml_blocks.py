"""Writes ggml_blocks.bin: random blocks of each format, with the weights that the `gguf` package reads in them.

For each format it has four int32 (ggml's number for it, bytes and weights of a block, blocks), the blocks, and their
weights as float32. All is little-endian. Run it with `pip install gguf numpy`.
"""

from pathlib import Path

import gguf
import numpy as np

WEIGHTS = 1024
# Where a block has f16 scales. All its other bytes are random.
SCALES = {
    "Q4_0": (0,), "Q4_1": (0, 2), "Q5_0": (0,), "Q5_1": (0, 2), "Q8_0": (0,), "Q2_K": (80, 82), "Q3_K": (108,),
    "Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (208,), "IQ4_NL": (0,), "IQ4_XS": (0,), "MXFP4": (),
}  # fmt: skip


def main() -> None:
    random = np.random.default_rng(1)
    with Path(__file__).with_name("ggml_blocks.bin").open("wb") as out:
        for name, scales in SCALES.items():
            kind = gguf.GGMLQuantizationType[name]
            weights, size = gguf.GGML_QUANT_SIZES[kind]
            count = WEIGHTS // weights
            blocks = random.integers(0, 256, (count, size), np.uint8)
            for at in scales:
                values = random.uniform(0.002, 0.01, (count, 1)) * random.choice((-1, 1), (count, 1))
                blocks[:, at : at + 2] = values.astype("<f2").view(np.uint8)
            if name == "MXFP4":
                blocks[:, 0] = (0, 1, 2, *random.integers(118, 126, count - 3))
            out.write(np.array((kind.value, size, weights, count), "<i4").tobytes())
            out.write(blocks.tobytes())
            out.write(gguf.dequantize(blocks, kind).astype("<f4").tobytes())


if __name__ == "__main__":
    main()
