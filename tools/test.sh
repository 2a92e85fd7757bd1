#!/usr/bin/env bash
# Sets up, builds everything and runs the tests. It takes the options of setup.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh "$@"
[[ " $* " == *" --help "* || " $* " == *" -h "* ]] && exit 0
source tools/env.sh
cmake --build build

# An empty cache, so that every kernel is compiled, and the user's own is left alone.
TW_CACHE_DIR=$(mktemp -d)
export TW_CACHE_DIR
trap 'rm -rf "$TW_CACHE_DIR"' EXIT
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error --timeout 900
