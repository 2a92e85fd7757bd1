"""Fails if the registry lacks a host function of the kernel library, or one of its overloads."""

import re
import subprocess
import sys
from pathlib import Path

# Neither a command line nor Python can pass the C++ callable that these take.
NEED_A_CALLABLE = {"attention_with", "attention_backward_with", "linear_with", "map", "paged_attention_with"}


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def host_functions(nm: str, which: str, library: str) -> set[str]:
    symbols = output_of(nm, "--dynamic", "--demangle", which, library)
    return set(re.findall(r" (tw::kernels::\w+\(tw::Stream const&.*)", symbols))


def declared_in(header: Path) -> list[str]:
    public = re.sub(r"namespace detail \{.*?// namespace detail", "", header.read_text(), flags=re.DOTALL)
    return re.findall(r"\w (\w+)\(\s*const Stream&", public)


def main(nm: str, tw: str, library: str, registry: str, include: str) -> None:
    # The symbols tell overloads apart, but only the headers have the templates.
    compiled = host_functions(nm, "--defined-only", library)
    headers = [header for header in Path(include).rglob("*.h") if header.parent.name != "detail"]
    declared = {name for header in headers for name in declared_in(header)}
    assert len(compiled) > 90 and {"softmax", "matmul_bias"} | NEED_A_CALLABLE <= declared, "the search is broken"

    listed = {line.split()[0] for line in output_of(tw, "list").split("\n\n")[0].splitlines()}
    missing = (compiled - host_functions(nm, "--undefined-only", registry)) | (declared - listed - NEED_A_CALLABLE)
    if missing:
        sys.exit("add these to tools/tw/registry/:\n  " + "\n  ".join(sorted(missing)))


if __name__ == "__main__":
    main(*sys.argv[1:])
