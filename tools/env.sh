# shellcheck shell=bash
# Source this to put on the PATH what setup.sh has installed from conda-forge, if anything.
tw_conda=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." && pwd)/.deps/conda
if [[ -f $tw_conda/.installed ]]; then
  # pip would take the compiler that Python names, which is the system's g++.
  export PATH=$tw_conda/bin:$PATH CC=${CC:-$tw_conda/bin/cc} CXX=${CXX:-$tw_conda/bin/c++}
fi
unset tw_conda
