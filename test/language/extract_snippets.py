"""Writes the C++ blocks of Markdown pages as one file, in which `check_snippet` is called on each kernel."""

import re
import sys
from pathlib import Path


def main() -> None:
    output, *pages = map(Path, sys.argv[1:])
    parts = ['#include "test/language/snippets.h"']
    checks = []
    for page in pages:
        text = page.read_text()
        for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            space = f"snippet{len(parts)}"
            line = text.count("\n", 0, block.start(1)) + 1
            parts.append(f'namespace {space} {{\n#line {line} "{page.name}"\n{block[1]}}}')
            for kernel in re.findall(r"^void (\w+)\(tw::", block[1], re.MULTILINE):
                checks.append(f'  tw::test::check_snippet("{kernel}", {space}::{kernel});\n')
    parts.append(f"int main() {{\n{''.join(checks)}}}\n")
    output.write_text("\n".join(parts))


if __name__ == "__main__":
    main()
