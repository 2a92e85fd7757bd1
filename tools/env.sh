# shellcheck shell=bash
# Source this to put on the PATH what setup.sh has installed from conda-forge, if anything.
tw_conda=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." && pwd)/.deps/conda
if [[ -f $tw_conda/.installed ]]; then export PATH=$tw_conda/bin:$PATH; fi
unset tw_conda
