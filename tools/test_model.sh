#!/usr/bin/env bash
# Runs SmolLM2-135M for a few tokens through docs/examples/llama, against a reference in NumPy. The first run downloads
# the model, 270 MB, from Hugging Face. TW_DEVICE picks another device than the simulator.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ -f build/build.ninja ]] || tools/setup.sh
source tools/env.sh
cmake --build build --target llama_logits

environment=$PWD/.deps/python
[[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
"$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile gguf huggingface_hub numpy safetensors
TW_DEVICE=${TW_DEVICE:-sim:unchecked} "$environment/bin/python" test/docs/examples/smollm2.py build/bin/llama_logits
