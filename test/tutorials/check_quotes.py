"""Checks that each block of code on a tutorial's page stands in its program, apart from white space."""

import re
import sys
from pathlib import Path

SUFFIXES = {"cpp": ".cpp", "python": ".py", "sh": ".sh"}

pages = sorted(Path(sys.argv[1]).glob("[0-9]*.md"))
assert pages, "no tutorials"
for page in pages:
    for language, quote in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        program = page.with_suffix(SUFFIXES[language])
        if "".join(quote.split()) not in "".join(program.read_text().split()):
            sys.exit(f"{page} quotes what {program.name} does not have:\n{quote}")
