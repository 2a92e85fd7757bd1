"""Writes the manual's C++ as one program, which compiles each kernel in it to PTX.

A block either defines functions, or is statements. Statements are compiled but not run, and see the members of their
page's struct in context.h.
"""

import re
import sys
from pathlib import Path

from pages import CPP, PAGES, blocks_of, sources_quoted_by

INCLUDE = re.compile(r"^#include.*", re.MULTILINE)
FUNCTION = re.compile(r"^[\w:][\w:<>, ]* \w+\([^;=]*\) \{", re.MULTILINE)
KERNEL = re.compile(r"^(template <class T>\n)?void (\w+)\(tw::", re.MULTILINE)


def main() -> None:
    includes = ['#include "test/docs/context.h"', '#include "test/docs/snippets.h"']
    parts, checks = [], []
    for page in PAGES:
        if sources_quoted_by(page):
            continue
        name = "".join(word.title() for word in re.findall(r"[^\W_]+", page.stem))
        for block in (block for block in blocks_of(page) if block.language in CPP):
            includes += INCLUDE.findall(block.code)
            code = f'\n#line {block.line} "{page.name}"\n{INCLUDE.sub("", block.code)}'
            if not FUNCTION.search(block.code):
                code = f"struct Line{block.line} : tw::test::{name}Page {{ void run() {{{code}}} }};"
            parts.append(f"namespace {name} {{ {code} }}")
            for is_template, kernel in KERNEL.findall(block.code):
                instance = f"{name}::{kernel}{'<float>' if is_template else ''}"
                checks.append(f'  tw::test::check_snippet("{kernel}", {instance});')
    assert checks, "the manual has no kernels"
    Path(sys.argv[1]).write_text("\n".join([*includes, *parts, "int main() {", *checks, "}\n"]))


if __name__ == "__main__":
    main()
