"""Writes the kernels that a program launches as files for `tw aot`."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import triton
from triton.runtime import Autotuner, JITFunction

from .. import _core
from ._compiler import options_of, settings


class _Exporter:
    """Records the launches of one kernel, which may be wrapped in `autotune` and `heuristics`."""

    def __init__(self, name: str | None, kernel: Any) -> None:
        self.kernel = self.function = kernel
        self.tuner: Any = None
        while not isinstance(self.function, JITFunction):
            if not hasattr(self.function, "fn"):
                raise TypeError(f"export takes @triton.jit kernels, not {type(kernel).__name__}")
            if isinstance(self.function, Autotuner) and len(self.function.configs) > 1:
                self.tuner = self.function
            self.function = self.function.fn
        self.name = name or self.function.__name__
        if not self.name.isidentifier():
            raise ValueError(f"{self.name!r} cannot name a function")
        self.variants: dict[str, tuple[str, dict[str, Any]]] = {}
        self.fixed: dict[str, Any] | None = None

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        run = self.kernel.run

        def run_and_record(*arguments: Any, **keywords: Any) -> Any:
            compiled = run(*arguments, **keywords)
            self.record(compiled, dict(zip(self.function.arg_names, arguments, strict=False)) | keywords)
            return compiled

        self.kernel.run = run_and_record
        try:
            yield
        finally:
            del self.kernel.run

    def record(self, compiled: Any, arguments: dict[str, Any]) -> None:
        source, names = compiled.src, self.function.arg_names
        values = {names[path[0]]: value for path, value in source.constants.items() if len(path) == 1}
        values = {name: getattr(value, "value", value) for name, value in values.items()}
        # Triton compiles in an integer that is 1. It stays a parameter here, so that every variant takes the same.
        ones = [each.name for each in self.function.params if not each.is_constexpr and values.get(each.name) == 1]
        signature = source.signature | dict.fromkeys(ones, "i32")
        tuned = {name for config in self.tuner.configs for name in config.kwargs} if self.tuner else set()
        tuned -= {each.name for each in self.function.params if not each.is_constexpr}
        compiled_in = {name: values[name] for name in names if name in values and name not in ones}
        numbers = {name: int(value) for name, value in compiled_in.items() if isinstance(value, int)}
        modes = [
            {"pads_with_nan": each.padding == "nan", "rounds_to_tf32": getattr(each, "round_f32_to_tf32", False)}
            for each in (arguments.get(name) for name in names)
            if hasattr(each, "block_shape") and each is not None
        ]
        self.expect_same(
            {name: re.sub(r"\[.*\]", "", str(kind)) for name, kind in signature.items()}
            | {name: value for name, value in compiled_in.items() if name not in numbers and name not in tuned}
            | {f"{names[path[0]]}{list(path[1:])}": value for path, value in source.constants.items() if len(path) > 1}
            | {"the padding of its descriptors": modes}
        )
        if compiled.hash not in self.variants:
            constants = {path: value for path, value in source.constants.items() if names[path[0]] not in ones}
            metadata = compiled.metadata._asdict()
            general = triton.compiler.ASTSource(self.function, signature, constants, source.attrs)
            ttir = triton.compile(general, options=options_of(metadata) | {"debug": metadata["debug"]}).asm["ttir"]
            exported = {"name": self.name, "ones": ones, "descriptors": modes}
            exported["constants"] = {name: value for name, value in numbers.items() if name not in tuned}
            if self.tuner:
                # A value that is no integer is told by its config's place in the list.
                configs, best = self.tuner.configs, self.tuner.best_config
                place = configs.index(best) if best in configs else -1
                exported["config"] = {name: numbers.get(name, place) for name in names if name in tuned}
                exported["choices"] = []
            metadata["num_warps"] = getattr(compiled.module, "warps", metadata["num_warps"])
            self.variants[compiled.hash] = ttir, options_of(metadata) | {"tilewright": exported}
        if self.tuner:
            key = [(values | arguments).get(name) for name in self.tuner.keys]
            device = f"cuda:{torch.cuda.current_device()}" if settings.device == "cuda" else str(settings.device)
            choice = {"device": _core.describe_device(device)[0], "key": [int(k) for k in key if isinstance(k, int)]}
            if choice not in (choices := self.variants[compiled.hash][1]["tilewright"]["choices"]):
                choices.append(choice)

    def expect_same(self, fixed: dict[str, Any]) -> None:
        """A launch from a bundle chooses its variant only by integers."""
        self.fixed = self.fixed or fixed
        for name in self.fixed | fixed:
            if self.fixed.get(name) != fixed.get(name):
                raise ValueError(
                    f"kernel '{self.name}' was launched with both {self.fixed.get(name)} and {fixed.get(name)} for "
                    f"{name}; export it once for each, each time with another name"
                )

    def write(self, folder: Path) -> None:
        for old in folder.iterdir():
            if re.fullmatch(rf"{self.name}\.\d+\.(ttir|json)", old.name):
                old.unlink()
        for number, (ttir, metadata) in enumerate(self.variants.values()):
            (folder / f"{self.name}.{number}.ttir").write_text(ttir, encoding="utf-8")
            (folder / f"{self.name}.{number}.json").write_text(json.dumps(metadata, indent=2) + "\n", encoding="utf-8")


@contextlib.contextmanager
def export(folder: str | os.PathLike[str], /, *kernels: Any, **renamed: Any) -> Iterator[None]:
    """Writes into `folder` each variant of these kernels that the block launches, with the configs that tuning chose.

    A kernel that is given by keyword gets that name. Its files are NAME.0.ttir, NAME.0.json and so on, and they replace
    those of an earlier export. `tw aot FOLDER/*.ttir` makes a bundle of them.
    """
    if settings.device is None:
        raise RuntimeError("call tilewright.triton.enable() first, so that the configs are tuned for Tilewright")
    exporters = [_Exporter(None, kernel) for kernel in kernels] + [_Exporter(*each) for each in renamed.items()]
    if min(len({each.name for each in exporters}), len({id(each.kernel) for each in exporters})) < len(exporters):
        raise ValueError("one export takes each kernel and each name once")
    with contextlib.ExitStack() as stack:
        for exporter in exporters:
            stack.enter_context(exporter.recording())
        yield
    if unused := [exporter.name for exporter in exporters if not exporter.variants]:
        raise RuntimeError(f"kernel '{unused[0]}' was not launched, so there is nothing to export")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for exporter in exporters:
        exporter.write(Path(folder))
