"""Compiles each block of the manual that has an `#include` alone, as a reader would. The arguments are the compiler."""

import subprocess
import sys

from pages import CPP, PAGES, blocks_of, sources_quoted_by

whole_files = [
    f'#line {block.line} "{page}"\n{block.code}'
    for page in PAGES
    for block in blocks_of(page)
    if block.language in CPP and block.code.startswith("#include") and not sources_quoted_by(page)
]
assert whole_files, "the manual has no whole files"
for code in whole_files:
    subprocess.run([*sys.argv[1:], "-x", "c++", "-"], input=code, text=True, check=True)
