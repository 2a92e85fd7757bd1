"""Compiles a C++ file of kernels into a shared library, keeps that on disk, and opens it."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _core

_PACKAGE = Path(__file__).parent
_NAME = re.compile(r"(?:\w+::)*([A-Za-z_]\w*)(?:<[\w:<>, -]*>)?", re.ASCII)
_MOST_KEPT = 200


class Module:
    """The kernels and host functions that `load` was asked for, as attributes."""

    def __init__(self, functions: dict[str, _core.Function]) -> None:
        vars(self).update(functions)

    def __getattr__(self, name: str) -> _core.Function:
        raise AttributeError(f"'{name}' was not loaded; the module has {', '.join(vars(self))}")


def load(path: str | os.PathLike[str], *names: str, flags: Sequence[str] = ()) -> Module:
    """Loads the kernels and host functions of these names from a C++ file, which is compiled if it has changed.

    Instances of a template, as in `"scale<float>", "scale<tw::bf16>"`, become overloads of one attribute.
    `flags` are for the compiler, which is $CXX or else c++.
    """
    source = Path(path).resolve(strict=True)
    if isinstance(flags, str):
        raise TypeError("flags is a list of strings")
    entries = _include_line(source) + _entries_text(names)
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    program = shutil.which(compiler[0])
    if program is None:
        raise _core.KernelError(f"{source}: there is no C++ compiler named '{compiler[0]}'; install g++, or set CXX")
    library = next((_PACKAGE / "lib").glob("libtilewright.so*"))
    command = [*compiler, "-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", f"-I{_PACKAGE / 'include'}"]
    command += ["-x", "c++", "-", "-x", "none", *flags]

    # The preprocessor's output covers every header, so an edit anywhere gives another key.
    key = hashlib.sha256(_run([*command, "-E"], entries, source))
    key.update(repr([command, os.stat(program).st_mtime_ns, library.stat().st_mtime_ns]).encode())
    folder = _cache_folder()
    if folder:
        kept = folder / f"{key.hexdigest()}.so"
        if _is_whole(kept):
            with contextlib.suppress(OSError):
                kept.touch()
            return Module(_core.open(bytes(kept)))

    with tempfile.TemporaryDirectory(prefix="tilewright-") as scratch:
        built = Path(scratch, f"{key.hexdigest()}.so")
        _run([*command, "-shared", str(library), "-Wl,-z,defs", "-o", str(built)], entries, source)
        return Module(_core.open(bytes((folder and _keep(built, folder)) or built)))


def _include_line(source: Path) -> bytes:
    """A header's name has no escapes, and clang's -include does not check for that."""
    path = bytes(source)
    for opening, closing in (b'"', b'"'), (b"<", b">"):
        if not any(mark in path for mark in (closing, b"\n", b"\r")):
            return b"#include " + opening + path + closing + b"\n"
    raise ValueError(f"C++ cannot include {str(source)!r}: its path has a line break, or both '\"' and '>'")


def _entries_text(names: Sequence[str]) -> bytes:
    if not names:
        raise ValueError('name what to load, as in load("kernels.cpp", "scale")')
    lines = [
        "#include <tilewright/python/entries.h>",
        'extern "C" [[gnu::visibility("default")]] void tw_python_entries(tw::detail::python::Entries& tw_entries) {',
    ]
    for name in names:
        match = _NAME.fullmatch(name)
        if not match:
            raise ValueError(f"{name!r} is not the name of a C++ function, such as 'scale' or 'ns::scale<float>'")
        lines.append(f'  tw_entries.push_back(tw::detail::python::entry("{match[1]}", ::{name}));')
    return "\n".join([*lines, "}\n"]).encode()


def _run(command: list[str], text: bytes, source: Path) -> bytes:
    run = subprocess.run(command, input=text, capture_output=True)
    if run.returncode != 0:
        raise _core.KernelError(f"{source} does not compile:\n{run.stderr.decode(errors='replace')}")
    return run.stdout


def _cache_folder() -> Path | None:
    """None if the cache is off or cannot be made, or if another user could put code in it."""
    if os.environ.get("TW_CACHE_SIZE") == "0":
        return None
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("TW_CACHE_DIR") or Path(home, "tilewright")).absolute()
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        (root / "python").mkdir(0o700, exist_ok=True)
        statuses = root.stat(), (root / "python").stat()
    except OSError:
        return None
    is_private = all(each.st_uid in (0, os.geteuid()) and not each.st_mode & 0o002 for each in statuses)
    return root / "python" if is_private else None


def _is_whole(file: Path) -> bool:
    """A kept library ends in its own checksum, since opening a damaged one would end the process."""
    try:
        contents = file.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(contents[:-32]).digest() == contents[-32:]


def _keep(built: Path, folder: Path) -> Path | None:
    contents = built.read_bytes()
    part = folder / f"{built.parent.name}.part"
    try:
        part.write_bytes(contents + hashlib.sha256(contents).digest())
        kept = part.replace(folder / built.name)
    except OSError:
        with contextlib.suppress(OSError):
            part.unlink()
        return None
    with contextlib.suppress(OSError):
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            old.unlink()
    return kept
