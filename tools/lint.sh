#!/usr/bin/env bash
# Runs clang-format and clang-tidy on the C++, ruff on the Python, and mypy on the Python outside test/: of the whole
# tree or of the given files and folders. clang-tidy reads precompiled and generated headers, so build those files first.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh --linters
source tools/env.sh
export PYTHONPATH=$PWD/.deps/linters PATH=$PWD/.deps/linters/bin:$PATH

cpp=() python=() typed=()
while IFS= read -r -d '' file; do
  [[ -f $file ]] || continue
  case $file in
    *.cpp | *.h | *.c | *.cu) cpp+=("$file") ;;
    test/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
  esac
done < <(git ls-files -z --cached --others --exclude-standard -- "$@")
((${#cpp[@]} + ${#python[@]})) || { echo "error: git lists no C++ or Python files in '${*:-.}'" >&2; exit 1; }

status=0
if ((${#cpp[@]})); then
  clang-format-22 --dry-run --Werror "${cpp[@]}" || status=1
  python3 tools/lint/tidy.py build "${cpp[@]}" || status=1
  # The Python binding has a build of its own, which test_python.sh makes.
  if [[ -f build/python/build/build.ninja ]]; then python3 tools/lint/tidy.py build/python/build "${cpp[@]}" || status=1; fi
fi
if ((${#python[@]})); then
  ruff check "${python[@]}" || status=1
  ruff format --check "${python[@]}" || status=1
fi
if ((${#typed[@]})); then python3 -m mypy "${typed[@]}" || status=1; fi
exit $status
