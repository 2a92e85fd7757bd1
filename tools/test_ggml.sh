#!/usr/bin/env bash
# Builds llama.cpp and the ggml back end, and runs their tests on the simulator. The first run downloads SmolLM2-135M,
# 270 MB, from Hugging Face. TW_DEVICE picks another device. Arguments are for pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ -f build/build.ninja ]] || tools/setup.sh
source tools/env.sh
# The simulator sets the pace, so a first build of llama.cpp's C++ is not optimised, which takes a third of the time.
[[ -d build/llama.cpp ]] || export LLAMA_CMAKE_ARGS=${LLAMA_CMAKE_ARGS:--DCMAKE_CXX_FLAGS_RELEASE=-O0}
tools/build_ggml.sh test-backend-ops llama-{bench,perplexity,quantize,server}
cmake --build build --target stand_in_driver

environment=$PWD/.deps/python
[[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
"$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile gguf huggingface_hub numpy pytest safetensors
TW_CACHE_DIR=$(mktemp -d)
export TW_CACHE_DIR
trap 'rm -rf "$TW_CACHE_DIR"' EXIT
PYTHONPATH=tools/bench/ggml:test/docs/examples "$environment/bin/pytest" -q -p no:cacheprovider test/frontend/ggml "$@"
