#!/usr/bin/env bash
# Tutorial 8: a Triton kernel, from PyTorch to C. 8_triton.md is the text.
# It needs the Python package, `tw` on the PATH, and Tilewright where pkg-config finds it.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" "$here/8_triton.py" exported
tw explain exported/linear_relu.0.ttir -o page.html

tw aot exported/*.ttir -o layers.twb
tw aot --list layers.twb

eval "flags=($(pkg-config --cflags --libs tilewright-runtime))"
cc -I. "$here/8_triton.c" layers.twb.c "${flags[@]}" -o app
./app
