"""Catches each launch of a Triton kernel, as one `Launch` for each config that its autotuner would try."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from triton.runtime import Autotuner, JITFunction

_run = JITFunction.run


@dataclass
class Launch:
    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    config: str = ""

    def values(self) -> dict[str, Any]:
        """Of the kernel's parameters, in order."""
        given = dict(zip(self.function.arg_names, self.arguments, strict=False)) | self.keywords
        return {each.name: given.get(each.name, each.default) for each in self.function.params}

    def tensors(self) -> list[torch.Tensor]:
        return [each for each in self.values().values() if isinstance(each, torch.Tensor)]

    def identity(self) -> str:
        """The same for two launches of one kernel with the same numbers and types."""
        parts = [(v.dtype, v.shape) if isinstance(v, torch.Tensor) else v for v in self.values().values()]
        text = f"{self.function.module} {parts}"
        return f"{self.function.__name__}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"

    def compile(self) -> Any:
        """By whichever compiler is enabled."""
        return _run(self.function, *self.arguments, **self.keywords | {"warmup": True})

    def runner(self, compiled: Any) -> Callable[[], None]:
        values, grid = self.values(), self.keywords["grid"]
        run = compiled[(*(grid(values) if callable(grid) else grid), 1, 1)[:3]]
        return lambda: run(*values.values())


def intercept(handle: Callable[[list[Launch]], None]) -> None:
    """From now on, `handle` takes the place of each launch."""
    caught: list[Launch] | None = None

    def run_function(self: Any, *arguments: Any, **keywords: Any) -> None:
        launch = Launch(self, arguments, keywords)
        handle([launch]) if caught is None else caught.append(launch)

    def run_autotuner(self: Any, *arguments: Any, **keywords: Any) -> None:
        nonlocal caught
        self.nargs = dict(zip(self.arg_names, arguments, strict=False))
        launches = caught = []
        for config in self.prune_configs(keywords) if len(self.configs) > 1 else self.configs:
            self.fn.run(*arguments, **keywords, **config.all_kwargs())
            named = config.kwargs | {"warps": config.num_warps, "stages": config.num_stages}
            launches[-1].config = " ".join(f"{name}={value}" for name, value in named.items())
        caught = None
        handle(launches)

    JITFunction.run, Autotuner.run = run_function, run_autotuner
