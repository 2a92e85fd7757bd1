"""What `load` finds out about kernels over views: their derived backward passes, and their parameters."""

import itertools
from dataclasses import dataclass

from . import _core


@dataclass(frozen=True)
class Derived:
    backward: _core.Function
    parameters: int
    # These two hold places among the kernel's parameters.
    views: tuple[int, ...]
    outputs: tuple[int, ...]


# A loaded file is never closed, so nothing here outlives its code.
by_kernel: dict[_core.Function, Derived] = {}


def take_from(functions: dict[str, _core.Function]) -> dict[str, _core.Function]:
    """Notes the entries that <tilewright/python/backward.h> has added, and returns the others."""
    for name, function in functions.items():
        if describe := functions.get(f"{name}.parameter"):
            kinds = list(itertools.takewhile(lambda kind: kind >= 0, map(describe, itertools.count())))
            views, outputs = (tuple(place for place, kind in enumerate(kinds) if kind & bit) for bit in (1, 2))
            by_kernel[function] = Derived(functions[f"{name}.backward"], len(kinds), views, outputs)
    return {name: function for name, function in functions.items() if "." not in name}
