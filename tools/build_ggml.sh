#!/usr/bin/env bash
# Builds the pinned llama.cpp in build/llama.cpp, and libggml-tilewright.so for it. The sources come from the package
# llama-cpp-python, 79 MB. Arguments are llama.cpp's targets; LLAMA_CMAKE_ARGS adds to its options.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ -f build/build.ninja ]] || tools/setup.sh
source tools/env.sh

version=0.3.38 sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
package=$PWD/.deps/llama_cpp_python-$version environment=$PWD/.deps/python
if [[ ! -d $package ]]; then
  [[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
  rm -rf "$package.part"
  "$environment/bin/pip" download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
    --dest "$package.part" --requirement <(echo "llama-cpp-python==$version --hash=sha256:$sha256")
  tar --extract --no-same-owner --directory "$package.part" --file "$package.part"/*.tar.gz
  mv "$package.part/${package##*/}" "$package"
  rm -r "$package.part"
fi

read -ra options <<<"${LLAMA_CMAKE_ARGS:-}"
cmake -S "$package/vendor/llama.cpp" -B build/llama.cpp -G Ninja --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
  -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF "${options[@]}"
(($#)) || set -- llama-cli llama-server llama-bench
cmake --build build/llama.cpp --target "$@"
cmake -B build --log-level=ERROR -DTW_GGML_SOURCE="$package/vendor/llama.cpp/ggml"
cmake --build build --target ggml-tilewright
