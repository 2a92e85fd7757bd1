"""The script `tw`, which runs the program that the package carries."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin/tw", sys.argv)
