#!/usr/bin/env bash
# archive.sh BUILD-FOLDER: uses the archive as docs/guide/install.md says.
build=$(realpath "$1")
source "$(dirname "$0")/user.sh"

cpack --config "$build/CPackConfig.cmake" -B packed >/dev/null
tar -xf packed/tilewright-*.tar.gz
tree="$home/moved tree"
mv tilewright-* "$tree"
docs=$tree/share/doc/tilewright/docs

if grep -rIlF -e "$checkout/" -e "$build/" "$tree/lib" "$tree/include"; then fail "these files name the checkout"; fi
if readelf -d "$tree"/bin/* "$tree"/lib/*.so | grep -E 'NEEDED.*(LLVM|MLIR|cuda|fmt|z3|tinfo|xml)'; then fail "it needs these"; fi
(($(stat -Lc %s "$tree/lib/libtilewright_runtime.so") < 2000000)) || fail "the runtime is 2 MB or more"
[[ $(ldd "$tree/bin/tw") == *"$tree/bin/../lib/libtilewright.so"* ]] || fail "tw does not use the library beside it"
"$tree/bin/tw" run softmax rows=2 cols=100

notices=$tree/share/doc/tilewright/THIRD_PARTY_NOTICES
for part in LLVM MLIR fmt nlohmann/json xxHash CLI11 NVTX libdevice; do
  grep -Fqx "$part" "$notices" || fail "the notices lack $part"
done
for text in "LLVM Exceptions" "TERMS AND CONDITIONS FOR USE" "Victor Zverovich" "Niels Lohmann" "Yann Collet" \
  "University of Cincinnati" "NVIDIA CORPORATION" libdevice.10.bc; do
  grep -Fqi "$text" "$notices" || fail "the notices lack '$text'"
done

# A licence text that is missing stops an install.
mkdir unlicensed
cat >unlicensed/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.25)
project(unlicensed NONE)
include("$checkout/tools/cmake/notices.cmake")
tw_add_notice(notices NAME thing BESIDE "$home" FILES share/doc/no-such-package/copyright)
tw_install_notices(notices DESTINATION doc COMPONENT libraries)
END
cmake -S unlicensed -B unlicensed/build -G Ninja >/dev/null
if said=$(cmake --install unlicensed/build --prefix unlicensed/tree 2>&1); then fail "it installs without a licence"; fi
[[ $said == *-DTW_LICENSE_THING=FILE* ]] || fail "the error gives no cure: $said"

mkdir app
cmake_block "$docs/guide/install.md" 1 >app/CMakeLists.txt
cp "$docs/examples/softmax.cpp" app
cmake -S app -B app/build -G Ninja -DCMAKE_PREFIX_PATH="$tree" >/dev/null
cmake --build app/build
app/build/softmax

export PKG_CONFIG_PATH=$tree/lib/pkgconfig
eval "flags=($(pkg-config --cflags --libs tilewright))"
c++ -std=c++20 "$docs/examples/matmul.cpp" "${flags[@]}" -o matmul
TW_DEVICE=interp ./matmul

# The same source with no compiler, beside its recorded bundle.
eval "flags=($(pkg-config --cflags --libs tilewright-aot))"
c++ -std=c++20 "$docs/examples/matmul.cpp" "${flags[@]}" -o shipped
"$tree/bin/tw" aot -o shipped.twb -- ./matmul
[[ $(ldd shipped) != *libtilewright.so* ]] || fail "the shipped program needs the compiler"
./shipped

# Bundles: through CMake, and then by hand for a program in plain C.
cmake -S "$docs/examples/bundle" -B bundled -G Ninja -DCMAKE_PREFIX_PATH="$tree" >/dev/null
cmake --build bundled
for program in bundled/from_cpp bundled/from_c; do
  [[ $(ldd $program) != *libtilewright.so* ]] || fail "$program needs the compiler"
  $program
done
[[ $("$tree/bin/tw" profile -- bundled/from_c) =~ axpy\ +sim\ +1\  ]] || fail "tw profile misses a bundled launch"
[[ -x $docs/tutorials/6_deployment.sh ]] || fail "the tutorial's script cannot be run"

# `tw` has no sanitizer's runtime, and must still load the kernels of a project that uses one.
cmake -S "$docs/examples/bundle" -B sanitized -G Ninja -DCMAKE_PREFIX_PATH="$tree" -DCMAKE_CXX_FLAGS=-fsanitize=address >/dev/null
cmake --build sanitized --target kernels

(cd "$docs/examples/bundle" && "$tree/bin/tw" aot kernels.cpp -o "$home/by hand/kernels.twb" --target sm_80)
eval "flags=($(pkg-config --cflags --libs tilewright-runtime))"
cc -std=c99 -pedantic -Wall -Wextra -Werror -I"by hand" "$docs/examples/bundle/main.c" "by hand/kernels.twb.c" "${flags[@]}" -o from_c
rm "$tree"/lib/libtilewright.so*
./from_c
./from_c bundled/kernels_bundle/kernels.twb
