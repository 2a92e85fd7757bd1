#!/usr/bin/env bash
# The slow extras: builds the project again with a sanitizer, in build-SANITIZER/, and runs tests there.
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
  thread) sanitizers=thread ;;
  address) sanitizers=address,undefined ;;
  *)
    echo "usage: tools/test_sanitized.sh thread    the threaded tests under ThreadSanitizer" >&2
    echo "       tools/test_sanitized.sh address   all tests under AddressSanitizer and UBSan" >&2
    exit 2
    ;;
esac

tools/setup.sh --sanitizers
folder=build-$1
cmake -S . -B "$folder" -G Ninja -DTW_SANITIZE=$sanitizers -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O0 -DNDEBUG" >/dev/null
export TW_CACHE_SIZE= TW_CACHE_DIR=$PWD/$folder/cache
rm -rf "$TW_CACHE_DIR"

if [[ $1 == thread ]]; then
  cmake --build "$folder" --target runtime_test driver_test
  for program in runtime_test driver_test; do TSAN_OPTIONS=halt_on_error=1 "$folder/bin/$program" '[threads]'; done
else
  cmake --build "$folder"
  # LLVM's own code is not instrumented, so it does not unpoison what its inline allocators poison in ours.
  ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1 ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure
fi
