#!/usr/bin/env bash
# Fills a folder with all that a GPU machine without LLVM needs to run the benchmarks and to build programs.
set -euo pipefail

usage() {
  cat <<'END'
usage: tools/bench/pack.sh [--tests] [--ggml] [--no-build] DIR
  --tests      add tw-fuzz and the test programs that use the shared libraries, in DIR/bin
  --ggml       add the ggml back end, which build_ggml.sh has built, and its benchmark in DIR/ggml
  --no-build   pack build/ as it is
END
}

tests=false ggml=false build=true pack=
for argument in "$@"; do
  case $argument in
    --tests) tests=true ;;
    --ggml) ggml=true ;;
    --no-build) build=false ;;
    -h | --help) usage; exit 0 ;;
    -*) echo "unknown option '$argument'" >&2; usage >&2; exit 2 ;;
    *) [[ -z $pack ]] || { usage >&2; exit 2; }; pack=$(realpath -m -- "$argument") ;;
  esac
done
[[ -n $pack ]] || { usage >&2; exit 2; }
cd "$(dirname "$0")/../.."

if $build && [[ ! -f build/build.ninja ]]; then tools/setup.sh; fi
source tools/env.sh
if $build; then
  if $tests; then cmake --build build; else cmake --build build --target tw tw_bench_programs; fi
fi

packed=()
add_stripped() {
  strip -o "$pack/$1" "build/$1"
  packed+=("$pack/$1")
}

for component in libraries development tools; do
  cmake --install build --prefix "$pack" --strip --component $component >/dev/null
done
if ! $tests; then rm -f "$pack"/lib/libtilewright_aot.so* "$pack/lib/pkgconfig/tilewright-aot.pc"; fi  # it would not fit
mkdir -p "$pack/examples"
add_stripped lib/libtilewright_bench.so
for file in build/bin/* build/lib/*.so; do
  name=${file#build/}
  case $name in
    lib/libtilewright*.so | bin/tw) ;;
    lib/libggml-tilewright.so) if $ggml; then add_stripped "$name"; fi ;;
    bin/tw-fit-tiles | bin/tw-ladder | bin/tw-latency | bin/tw-unroll | bin/tw-whole-model) add_stripped "$name" ;;
    lib/*) if $tests; then add_stripped "$name"; fi ;;
    # A program with an LLVM of its own would not fit.
    *) if $tests && [[ $(readelf -d "$file" 2>/dev/null) == *libtilewright* ]]; then add_stripped "$name"; fi ;;
  esac
done
if $tests && [[ -d build/lib/stand_in ]]; then cp -rL build/lib/stand_in "$pack/lib"; fi
if $tests; then cp tools/bench/check_gpu.sh "$pack"; fi
cp tools/bench/*.py LICENSE "$pack"
mkdir -p "$pack/ports/twins"
cp tools/bench/ports/twins/*.py "$pack/ports/twins"
if $ggml; then
  llama=$(sed -n 's|^TW_GGML_SOURCE:PATH=\(.*\)/ggml$|\1|p' build/CMakeCache.txt)
  [[ -n $llama ]] || { echo "error: run tools/build_ggml.sh first" >&2; exit 1; }
  cp -r tools/bench/ggml "$pack"
  cp -r "$llama/gguf-py/gguf" "$pack/ggml"
  git -C "$llama" rev-parse --short HEAD >"$pack/ggml/commit"
  tar --create --xz --file "$pack/ggml/llama.cpp.tar.xz" --directory "$llama" \
    --exclude='ggml/src/ggml-'{hexagon,metal,opencl,sycl,vulkan,webgpu} CMakeLists.txt LICENSE cmake common ggml include licenses src tests tools vendor
fi
cp -r docs/examples/{*.cpp,*.cu,gpt2,llama} "$pack/examples"

bytes=$(du -scb "${packed[@]}" "$pack"/{lib/libtilewright*.so.*,lib/libtilewright_registry.so,bin/tw,include,examples,*.py} | tail -n 1 | cut -f 1)
echo "Packed $((bytes / 1000000)) MB into $pack"
echo "Build against it with: c++ -std=c++20 x.cpp \$(pkg-config --cflags --libs $pack/lib/pkgconfig/tilewright.pc)"
if ! $tests && ! $ggml && ((bytes >= 50000000)); then
  echo "error: a pack must be under 50 MB" >&2
  exit 1
fi
