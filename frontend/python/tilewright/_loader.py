"""Compiles a C++ file of kernels into a shared library, keeps that on disk, and opens it."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _cache, _core, _derived, _inputs

_PACKAGE = Path(__file__).parent
_NAME = re.compile(r"(?:\w+::)*([A-Za-z_]\w*)(?:<[\w:<>, -]*>)?", re.ASCII)

# The stamp and the digest of each shared library that a user's flags have brought into this process.
_linked_libraries: dict[Path, tuple[object, bytes]] = {}


class Module:
    """The kernels and host functions that `load` was asked for, as attributes."""

    def __init__(self, functions: dict[str, _core.Function]) -> None:
        vars(self).update(functions)

    def __getattr__(self, name: str) -> _core.Function:
        raise AttributeError(f"'{name}' was not loaded; the module has {', '.join(vars(self))}")


def load(path: str | os.PathLike[str], *names: str, flags: Sequence[str] = ()) -> Module:
    """Loads the kernels and host functions of these names from a C++ file, which is compiled if its inputs changed.

    Instances of a template, as in `"scale<float>", "scale<tw::bf16>"`, become overloads of one attribute.
    `flags` are for the compiler, which is $CXX or else c++.
    """
    source = Path(path).resolve(strict=True)
    if isinstance(flags, str):
        raise TypeError("flags is a list of strings")
    flags = [os.fspath(flag) for flag in flags]
    entries = _include_line(source) + _entries_text(names)
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise _core.KernelError(f"{source}: there is no C++ compiler named '{compiler[0]}'; install g++, or set CXX")
    library = next((_PACKAGE / "lib").glob("libtilewright.so*"))
    command = [*compiler, "-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", f"-I{_PACKAGE / 'include'}"]
    command += ["-x", "c++", "-", "-x", "none", *flags]

    with tempfile.TemporaryDirectory(prefix="tilewright-") as scratch:

        def current_key() -> str:
            return _key(command, {library, *_inputs.programs_named_by(compiler)}, entries, source, scratch)

        key = current_key()
        _check_shared_libraries(_inputs.files_named_by(flags) - {library.resolve()}, source)
        if (opened := _cache.find(key)) is None:
            opened = Path(scratch, f"{key}.so")
            _run([*command, "-shared", str(library), "-Wl,-z,defs", "-o", str(opened)], entries, source)
            # What was built while an input changed belongs to neither key.
            if current_key() == key:
                opened = _cache.keep(key, opened) or opened
        return Module(_derived.take_from(_core.open(bytes(opened))))


def _key(command: list[str], files: set[Path], entries: bytes, source: Path, scratch: str) -> str:
    """A hash of everything that the compiled library depends on."""
    # The preprocessor's output covers every source and header.
    key = hashlib.sha256(_run([*command, "-E"], entries, source))
    # With -###, the driver prints its version and the commands that it would run. They name the real compiler behind
    # any wrapper, and the folders in which the linker searches.
    environment = {**os.environ, "TMPDIR": scratch, "LC_ALL": "C"}
    plan = subprocess.run([*command, "-###"], input=b"", capture_output=True, env=environment).stderr
    words = [word for line in os.fsdecode(plan).splitlines() for word in _inputs.words_of(line)]
    words = command + [word for word in words if scratch not in word]
    stamps = [_inputs.stamp_of(file) for file in sorted(files | _inputs.files_named_by(words))]
    key.update(ascii([words, stamps]).encode())
    return key.hexdigest()


def _check_shared_libraries(files: set[Path], source: Path) -> None:
    """A process keeps the first version of a shared library that it has opened, whatever becomes of the file."""
    for file in filter(_inputs.is_shared_library, files):
        stamp, known = _inputs.stamp_of(file), _linked_libraries.get(file)
        if known and known[0] == stamp:
            continue
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").digest()
        if known and known[1] != digest and os.fsencode(file) in Path("/proc/self/maps").read_bytes():
            raise _core.KernelError(
                f"{source} links {file}, which has changed since this process opened it\n"
                "  restart Python, or link an object file or a static library instead"
            )
        _linked_libraries[file] = stamp, digest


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
        "#include <tilewright/python/backward.h>",
        'extern "C" [[gnu::visibility("default")]] void tw_python_entries(tw::detail::python::Entries& tw_entries) {',
    ]
    for name in names:
        match = _NAME.fullmatch(name)
        if not match:
            raise ValueError(f"{name!r} is not the name of a C++ function, such as 'scale' or 'ns::scale<float>'")
        lines.append(f'  tw_entries.push_back(tw::detail::python::entry("{match[1]}", ::{name}));')
        lines.append(f'  tw::detail::python::add_backward(tw_entries, "{match[1]}", ::{name});')
    return "\n".join([*lines, "}\n"]).encode()


def _run(command: list[str], text: bytes, source: Path) -> bytes:
    run = subprocess.run(command, input=text, capture_output=True)
    if run.returncode != 0:
        raise _core.KernelError(f"{source} does not compile:\n{run.stderr.decode(errors='replace')}")
    return run.stdout
