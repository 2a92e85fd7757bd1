#!/usr/bin/env bash
# In a pack: builds llama.cpp with its CUDA back end, for an H100 or an H200, in DIR. That takes several minutes on 16 cores.
# DIR/default and DIR/cublas then have llama-bench and test-backend-ops. In the second, every matmul uses cuBLAS.
set -euo pipefail
(($# >= 1)) || { echo "usage: build_peer.sh DIR [CMAKE-OPTION...]" >&2; exit 2; }
pack=$(dirname "$(realpath "$0")") folder=$(realpath -m -- "$1")
shift
mkdir -p "$folder/source"
tar --extract --no-same-owner --directory "$folder/source" --file "$pack/llama.cpp.tar.xz"
cmake -S "$folder/source" -B "$folder/build" --log-level=ERROR -DCMAKE_BUILD_TYPE=Release -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
  -DGIT_EXE=OFF -DLLAMA_BUILD_COMMIT="$(cat "$pack/commit")" -DLLAMA_BUILD_{APP,EXAMPLES,SERVER}=OFF -DLLAMA_OPENSSL=OFF \
  -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF -DGGML_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=90-real -DGGML_CUDA_FA_QUANTS=f16-f16 \
  -DGGML_CUDA_NCCL=OFF -DGGML_CUDA_COMPRESSION_MODE=none "$@"

build_into() {
  cmake --build "$folder/build" --parallel "$(nproc)" --target llama-bench test-backend-ops >/dev/null
  cp -aT "$folder/build/bin" "$folder/$1"
}
build_into default
# The CMake option of this name would compile everything again, and only this file acts on it.
sed -i '1i #define GGML_CUDA_FORCE_CUBLAS' "$folder/source/ggml/src/ggml-cuda/mmq.cu"
build_into cublas
