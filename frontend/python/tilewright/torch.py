"""Kernels as PyTorch's custom ops, for autograd, torch.compile and torch.export."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from . import _core, _derived

__all__ = ["custom_op", "kernel_op"]


def custom_op(
    name: str, *, mutates_args: Iterable[str] = (), backward: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], torch.library.CustomOpDef]:
    """Makes a custom op of an annotated function that allocates its results and launches kernels.

    `name` and `mutates_args` are as for `torch.library.custom_op`. To learn the shapes of the results, PyTorch runs the
    same function on fake tensors, with its launches skipped.

    `backward` is another such function. It takes the gradient of each result, and then whichever it needs of the
    forward's parameters, by their names, and of its results, as `output` or `output0`, `output1`, ... It returns a
    gradient for each float tensor among the forward's parameters, in order.
    """

    def register(forward: Callable[..., Any]) -> torch.library.CustomOpDef:
        op = _define(name, forward, mutates_args)
        if backward is not None:
            _attach(op, forward, _define(f"{name}_backward", backward, ()), backward)
        return op

    return register


def kernel_op(
    name: str,
    kernel: _core.Function,
    *,
    grid: Callable[..., int | Sequence[int]],
    saved: Iterable[int] = (),
    **options: int | bool,
) -> Callable[[Callable[..., Any]], torch.library.CustomOpDef]:
    """Makes a custom op of a kernel over views, with a derived backward pass.

    It decorates an annotated function that takes the kernel's parameters but for those that it writes, and allocates
    these, as a tensor or a tuple. `grid` takes the same arguments. `saved` numbers the results that the backward pass
    should read and not compute again. `options` are those of the forward launch.
    """
    if kernel not in _derived.by_kernel:
        raise TypeError(f"kernel_op takes a kernel's function over views of floats, and {kernel.name} is not one")
    derived, kept = _derived.by_kernel[kernel], sorted(set(saved))
    input_places = [place for place in range(derived.parameters) if place not in derived.outputs]
    if not all(0 <= number < len(derived.outputs) for number in kept):
        raise ValueError(f"saved is {kept}, but {kernel.name} has {len(derived.outputs)} outputs")

    def in_order(inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        by_place = dict(zip([*input_places, *derived.outputs], [*inputs, *outputs], strict=True))
        return [by_place[place] for place in range(derived.parameters)]

    def register(allocate: Callable[..., Any]) -> torch.library.CustomOpDef:
        signature = inspect.signature(allocate)
        if len(signature.parameters) != len(input_places):
            raise TypeError(
                f"{allocate.__name__} takes {len(signature.parameters)} arguments, "
                f"but {kernel.name} has {len(input_places)} beside its outputs"
            )

        def with_defaults(given: Sequence[Any]) -> tuple[Any, ...]:
            bound = signature.bind(*given)
            bound.apply_defaults()
            return bound.args

        @functools.wraps(allocate)
        def forward(*given: Any) -> Any:
            inputs = with_defaults(given)
            result = allocate(*inputs)
            if len(_as_tuple(result)) != len(derived.outputs):
                raise TypeError(f"{allocate.__name__} must return the {len(derived.outputs)} outputs of {kernel.name}")
            kernel[grid(*inputs)](*in_order(inputs, _as_tuple(result)), **options)
            return result

        def backward(
            d_outputs: list[torch.Tensor | None], outputs: list[torch.Tensor], needed: list[bool], *given: Any
        ) -> list[torch.Tensor]:
            inputs = with_defaults(given)
            d_inputs = [torch.empty_like(x) if need else None for x, need in zip(inputs, needed, strict=True)]
            # An output that was not saved is passed for its sizes.
            values = list(d_outputs)
            if any(each is None and number not in kept for number, each in enumerate(values)):
                values = list(_as_tuple(allocate(*inputs)))
            for number, output in zip(kept, outputs, strict=True):
                values[number] = output
            arguments, gradients = in_order(inputs, values), in_order(d_inputs, d_outputs)
            are_saved = in_order([False] * len(inputs), [number in kept for number in range(len(values))])
            for place in derived.views:
                arguments[place] = arguments[place], gradients[place], are_saved[place]
            derived.backward[grid(*inputs)](*arguments)
            return [each for each in d_inputs if each is not None]

        parameters = torch.library.infer_schema(allocate, mutates_args=())[1:].rsplit(" -> ", 1)[0]
        schema = f"(Tensor?[] tw_d_outputs, Tensor[] tw_outputs, bool[] tw_needed, {parameters} -> Tensor[]"
        op, backward_op = _define(name, forward, ()), _define(f"{name}_backward", backward, (), schema)

        def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            for place, each in enumerate(in_order(inputs, _as_tuple(output))):
                if not isinstance(each, torch.Tensor) or (place in derived.views and each.element_size() > 1):
                    continue
                if each.is_floating_point() if place in derived.outputs else each.requires_grad:
                    raise TypeError(
                        f"argument {place + 1} of {kernel.name} needs a gradient, "
                        "so it must be a View of f16, bf16, float or double"
                    )
            ctx.set_materialize_grads(False)
            ctx.are_needed = [isinstance(each, torch.Tensor) and each.requires_grad for each in inputs]
            ctx.numbers = {place: each for place, each in enumerate(inputs) if not isinstance(each, torch.Tensor)}
            tensors = [each if isinstance(each, torch.Tensor) else None for each in inputs]
            ctx.save_for_backward(*tensors, *(_as_tuple(output)[number] for number in kept))

        def differentiate(ctx: Any, *d_outputs: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
            tensors, count = ctx.saved_tensors, len(input_places)
            inputs = [ctx.numbers.get(place, each) for place, each in enumerate(tensors[:count])]
            # Autograd gives a gradient any strides: that of a sum is one number, expanded.
            dense = [each if each is None else each.contiguous() for each in d_outputs]
            d_inputs = iter(backward_op(dense, list(tensors[count:]), ctx.are_needed, *inputs))
            return tuple(next(d_inputs) if need else None for need in ctx.are_needed)[: len(ctx.needs_input_grad)]

        op.register_autograd(differentiate, setup_context=save)
        return op

    return register


def _as_tuple(result: Any) -> tuple[torch.Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def _define(
    name: str, function: Callable[..., Any], mutates_args: Iterable[str], schema: str | None = None
) -> torch.library.CustomOpDef:
    @functools.wraps(function)
    def without_launches(*arguments: Any, **keywords: Any) -> Any:
        before = _core.skip_launches(True)
        try:
            return function(*arguments, **keywords)
        finally:
            _core.skip_launches(before)

    # A kernel that takes pointers counts on the strides that its tensors had without the compiler.
    tags = [torch.Tag.needs_exact_strides]
    op = torch.library.custom_op(name, function, mutates_args=mutates_args, schema=schema, tags=tags)
    op.register_fake(without_launches)
    return op


def _attach(
    op: torch.library.CustomOpDef,
    forward: Callable[..., Any],
    backward_op: torch.library.CustomOpDef,
    backward: Callable[..., Any],
) -> None:
    input_names = list(inspect.signature(forward).parameters)
    wanted = list(inspect.signature(backward).parameters)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any, keyword_only_inputs: Any = None) -> None:
        results = _as_tuple(output)
        known = {"output": output, **{f"output{i}": result for i, result in enumerate(results)}}
        known |= dict(zip(input_names, inputs, strict=False)) | (keyword_only_inputs or {})
        if unknown := [name for name in wanted[len(results) :] if name not in known]:
            raise TypeError(f"{backward.__name__} takes '{unknown[0]}', which is none of {', '.join(known)}")
        values = {name: known[name] for name in wanted[len(results) :]}
        ctx.tensor_names = [name for name, value in values.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*(values.pop(name) for name in ctx.tensor_names))
        ctx.other_values = values
        ctx.are_floats = [isinstance(each, torch.Tensor) and each.is_floating_point() for each in inputs]

    def differentiate(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tensors = dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        # Autograd gives a gradient any strides: that of a sum is one number, expanded.
        given = backward_op(*(each.contiguous() for each in gradients), **tensors, **ctx.other_values)
        results = list(given) if isinstance(given, tuple | list) else [given]
        if len(results) != sum(ctx.are_floats):
            raise TypeError(
                f"{backward.__name__} gave {len(results)} gradients, "
                f"but {forward.__name__} took {sum(ctx.are_floats)} float tensors"
            )
        return tuple(results.pop(0) if is_float else None for is_float in ctx.are_floats)

    op.register_autograd(differentiate, setup_context=save)
