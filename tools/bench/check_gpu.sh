#!/usr/bin/env bash
# Run in a folder from `pack.sh --tests`, on a machine with a GPU: the tests, the fuzzer and compute-sanitizer.
# TW_PROXY_TARGETS="sm_89 sm_120" also runs the library's tests with the GPU as a proxy for them.
# The checks run side by side, and each leaves NAME.log in the given folder.
set -uo pipefail
logs=$(realpath -m -- "${1:-logs}")
cd "$(dirname "$0")" && mkdir -p "$logs" || exit 1
export TW_TEST_DEVICES=${TW_TEST_DEVICES:-cuda:0}

declare -A running
check() {
  timeout 500 "${@:2}" >"$logs/$1.log" 2>&1 &
  running[$1]=$!
}

for suite in language kernels hopper matmul attention weights model serving; do
  check "$suite" "bin/${suite}_test"
  check "$suite-memcheck" compute-sanitizer --tool memcheck --error-exitcode 9 "bin/${suite}_test" '~[faults]'
  check "$suite-racecheck" compute-sanitizer --tool racecheck --error-exitcode 9 "bin/${suite}_test" '~[faults]~[large]'
done
# On an H100, the code that other GPUs get.
for target in ${TW_PROXY_TARGETS-}; do
  for suite in kernels matmul attention weights serving; do
    check "$suite-$target" env "TW_TEST_DEVICES=cuda:0:$target" "bin/${suite}_test"
  done
done
check registry bin/registry_test
check registry-memcheck compute-sanitizer --tool memcheck --error-exitcode 9 bin/registry_test
check guest bin/guest_test
check fuzz bin/tw-fuzz --device "$TW_TEST_DEVICES" --seed 100 --count 2000 --jobs 8 --failures 20 --output "$logs"
for focus in rows products; do
  check "fuzz-$focus" bin/tw-fuzz --device "$TW_TEST_DEVICES" --focus $focus --seed 201 --count 400 --jobs 2 --failures 20 \
    --shrink 0 --output "$logs/$focus"
done

status=0
for name in "${!running[@]}"; do
  if wait "${running[$name]}"; then echo "passed: $name"; else echo "FAILED: $name, see $logs/$name.log" && status=1; fi
done
exit $status
