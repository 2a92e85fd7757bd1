#!/usr/bin/env bash
# Installs the Python package as a user would, against an install of build/, and runs its tests.
# --torch adds PyTorch, Triton, two packages of Triton kernels, and their tests. Other arguments are for pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ -f build/build.ninja ]] || tools/setup.sh
source tools/env.sh
cmake --build build --target tw tilewright_runtime

environment=$PWD/.deps/python work=$PWD/build/python
packages=(nanobind scikit-build-core numpy pytest mypy)
newest_triton=
if [[ ${1:-} == --torch ]]; then
  packages+=(torch==2.11.0 liger-kernel==0.8.7 fla-core==0.6.2 huggingface_hub safetensors)
  newest_triton=3.9.0
  shift
fi
[[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
pip=("$environment/bin/pip" install --quiet --disable-pip-version-check --no-compile)
"${pip[@]}" "${packages[@]}"

cmake --install build --prefix "$work/installed" >/dev/null
Tilewright_ROOT=$work/installed "${pip[@]}" --no-build-isolation --config-settings=build-dir="$work/build" .
"$environment/bin/pytest" -q -p no:cacheprovider test/frontend/python "$@"

if [[ -n $newest_triton && $# == 0 ]]; then
  # PyTorch brings the oldest Triton that is supported. The newest has other ops, and spells some types otherwise.
  folder=$PWD/.deps/triton-$newest_triton
  [[ -d $folder ]] || "${pip[@]}" --no-deps --target "$folder" "triton==$newest_triton"
  PYTHONPATH=$folder "$environment/bin/pytest" -q -p no:cacheprovider \
    test/frontend/python/triton/triton_{language,launch}_test.py
fi
