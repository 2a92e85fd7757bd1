#!/usr/bin/env bash
# The slow extras, which CI does not run.
set -euo pipefail
cd "$(dirname "$0")/.."
if [[ $# != 1 || $1 != thread ]]; then
  echo "usage: tools/test_sanitized.sh thread    runs the threaded tests under ThreadSanitizer" >&2
  exit 2
fi

tools/setup.sh --sanitizers
source tools/env.sh
cmake --build build --target threads_tsan
TW_CACHE_DIR=$(mktemp -d)
export TW_CACHE_DIR
trap 'rm -rf "$TW_CACHE_DIR"' EXIT
TSAN_OPTIONS=halt_on_error=1:suppressions=test/runtime/thread_sanitizer.supp build/bin/threads_tsan '[threads]'
