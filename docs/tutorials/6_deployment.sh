#!/usr/bin/env bash
# Tutorial 6: deployment. 6_deployment.md is the text.
# It needs `tw` on the PATH, and Tilewright where pkg-config finds it.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/../examples/bundle/* "$work"
cd "$work"

tw aot kernels.cpp -o kernels.twb
tw aot --list kernels.twb

eval "flags=($(pkg-config --cflags --libs tilewright-runtime))"
cc main.c kernels.twb.c "${flags[@]}" -o app
./app

tw profile -o trace.json -- ./app
grep -q axpy trace.json
