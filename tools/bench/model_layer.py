"""Checks and times one layer at the sizes of Llama 3 8B: eager PyTorch, torch.compile, and docs/examples/llama.

Each contender runs in a CUDA graph, over several layers with weights and caches of their own. PyTorch gets one product
for q, k and v and one for gate and up, a dense cache with no mask, and the fastest of its attention kernels. Ours reads
shuffled pages of 16 keys. Times are microseconds for one layer, and errors are those of its change to x, from float64.
"""

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import model_peer
import torch
import torch.nn.functional as F
from measuring import BF16, TURN_MS, copies, indices, race, randn, relative_error
from shim import launch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

WIDTH, HEADS, KEY_HEADS, HEAD_SIZE, HIDDEN, ROPE_BASE = 4096, 32, 8, 128, 14336, 500000
CONTEXT, PAGE_SIZE, LAYERS = 4096, 16, 4
TOLERANCE = 2e-2
COMPILE_OPTIONS = {
    "default": {},
    "tuned": {"coordinate_descent_tuning": True},
    "max-autotune": {"coordinate_descent_tuning": True, "max_autotune": True},
}


class Layer(NamedTuple):
    x: Tensor
    attention_norm: Tensor
    qkv: Tensor
    output: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor
    keys: Tensor  # [sequences, key heads, context, head size]
    values: Tensor
    sequences: Tensor
    positions: Tensor
    rope_table: Tensor


class Pages(NamedTuple):
    keys: Tensor
    values: Tensor
    table: Tensor
    prompt_starts: Tensor | None
    lengths: Tensor
    qkv: Tensor  # in the order of `keys`


def random_layer(count: int, is_prefill: bool) -> Layer:
    def weights(outputs: int, inputs: int) -> Tensor:
        return randn(BF16, outputs, inputs) / inputs**0.5

    places = torch.arange(CONTEXT, device="cuda", dtype=torch.int32)
    frequencies = ROPE_BASE ** -(torch.arange(0, HEAD_SIZE, 2, device="cuda").double() / HEAD_SIZE)
    angles = places.unsqueeze(1) * frequencies
    qkv = weights((HEADS + 2 * KEY_HEADS) * HEAD_SIZE, WIDTH)
    qkv[: HEADS * HEAD_SIZE] *= 3  # or attention would average so many values that an error in it could not be seen
    return Layer(
        randn(BF16, CONTEXT if is_prefill else count, WIDTH),
        1 + randn(BF16, WIDTH) / 5, qkv, weights(WIDTH, HEADS * HEAD_SIZE),
        1 + randn(BF16, WIDTH) / 5, weights(2 * HIDDEN, WIDTH), weights(WIDTH, HIDDEN),
        randn(BF16, count, KEY_HEADS, CONTEXT, HEAD_SIZE), randn(BF16, count, KEY_HEADS, CONTEXT, HEAD_SIZE),
        torch.zeros_like(places) if is_prefill else places[:count].clone(),
        places if is_prefill else places[-1:].repeat(count),
        torch.cat([angles.cos(), angles.sin()], 1).float(),
    )  # fmt: skip


def paired(halves: Tensor) -> Tensor:
    """Puts the elements of a head that rotate together side by side, as GGUF and the example have them."""
    return halves.unflatten(-1, (2, -1)).transpose(-1, -2).flatten(-2)


def into_pages(layer: Layer) -> Pages:
    count = len(layer.keys)
    table = indices(count * CONTEXT // PAGE_SIZE)

    def pool(dense: Tensor) -> Tensor:
        return dense.unflatten(2, (-1, PAGE_SIZE)).transpose(1, 2).flatten(0, 1)[table.argsort()].contiguous()

    starts = table.new_tensor([0, CONTEXT]) if len(layer.x) > count else None
    heads = layer.qkv.unflatten(0, (-1, HEAD_SIZE))
    qkv = torch.cat([paired(heads[:-KEY_HEADS].mT).mT, heads[-KEY_HEADS:]]).flatten(0, 1).contiguous()
    lengths = table.new_full((count,), CONTEXT)
    return Pages(pool(paired(layer.keys)), pool(layer.values), table.view(count, -1), starts, lengths, qkv)


def attend(q: Tensor, k: Tensor, v: Tensor, layer: Layer, backend: SDPBackend, folds: bool) -> Tensor:
    """For [tokens, heads, head size]. A decoding step `folds` the heads that share a key into the rows of one."""
    with sdpa_kernel(backend):
        if len(q) > len(layer.keys):
            q, k, v = (t.unsqueeze(0).transpose(1, 2) for t in (q, k, v))
            return (
                F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)[0].transpose(0, 1).flatten(1)
            )
        q = q.unflatten(1, (KEY_HEADS, -1)) if folds else q.unsqueeze(2)
        return F.scaled_dot_product_attention(q, layer.keys, layer.values, enable_gqa=not folds).flatten(1)


def in_torch(layer: Layer, backend: SDPBackend, folds: bool, fuses_adds: bool) -> Tensor:
    qkv = F.linear(model_peer.rms_norm(layer.x, layer.attention_norm), layer.qkv).unflatten(1, (-1, HEAD_SIZE))
    q_and_k = model_peer.rope(qkv[:, :-KEY_HEADS], layer.positions, layer.rope_table)
    q, k, v = q_and_k[:, :HEADS], q_and_k[:, HEADS:], qkv[:, -KEY_HEADS:]
    layer.keys[layer.sequences, :, layer.positions] = k
    layer.values[layer.sequences, :, layer.positions] = v
    x = layer.x + F.linear(attend(q, k, v, layer, backend, folds), layer.output)
    hidden = model_peer.swiglu(*F.linear(model_peer.rms_norm(x, layer.mlp_norm), layer.gate_up).chunk(2, 1))
    return x.addmm_(hidden, layer.down.T) if fuses_adds else x + F.linear(hidden, layer.down)


def in_ours(layer: Layer, pages: Pages) -> Tensor:
    x = layer.x
    work = [x.new_empty(len(x), cols) for cols in (len(layer.qkv), HEADS * HEAD_SIZE, WIDTH, HIDDEN)]
    return launch(
        "llama_layer", torch.empty_like(x), x,
        (layer.attention_norm, pages.qkv, layer.output, layer.mlp_norm, *layer.gate_up.chunk(2), layer.down),
        (pages.keys, pages.values, pages.table),
        (layer.sequences, layer.positions, pages.prompt_starts, pages.lengths, layer.rope_table),
        tuple(work),
    )  # fmt: skip


def fastest_eager(sets: list[tuple[Layer, Pages]]) -> tuple[SDPBackend, bool, bool]:
    """The settings of `in_torch`."""
    times = {}
    for backend in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION):
        for folds in (False, True) if sets[0][1].prompt_starts is None else (False,):
            for fuses_adds in (False, True):
                run = peer(in_torch, backend, folds, fuses_adds)
                try:
                    run(*sets[0])
                except RuntimeError as failure:
                    print(f"{backend.name}, folds={folds}: {str(failure)[-200:]}")
                    break
                times[backend, folds, fuses_adds] = race({"": run}, sets[:2], 1)[""]
    return min(times, key=times.__getitem__)


def peer(function: Callable[..., Tensor], *settings: Any) -> Callable[[Layer, Pages], Tensor]:
    return lambda layer, _pages: function(layer, *settings)


def measure(title: str, count: int, is_prefill: bool, compile_options: dict[str, bool] | None) -> bool:
    """Prints a row for each contender, and says whether all were right."""
    torch.cuda.empty_cache()
    sets = [(layer, into_pages(layer)) for layer in (random_layer(count, is_prefill) for _ in range(LAYERS))]
    first = sets[0][0]
    change = in_torch(Layer(*copies(first, torch.float64)), SDPBackend.MATH, True, False) - first.x
    backend, folds, fuses_adds = fastest_eager(sets)
    runs = {"ours": in_ours, "eager": peer(in_torch, backend, folds, fuses_adds)}
    if compile_options is not None:
        runs["compiled"] = peer(
            torch.compile(in_torch, dynamic=False, fullgraph=True, options=compile_options), backend, folds, False
        )
    errors = {name: relative_error(run(*sets[0]).double() - first.x, change) for name, run in runs.items()}
    for name, time in race(runs, sets, TURN_MS).items():
        verdict = "" if errors[name] <= TOLERANCE else " WRONG"
        print(f"{title:14}{name:10}{time:10.1f} us   error {errors[name]:.4f}{verdict}", flush=True)
    print(f"{title:14}PyTorch used {backend.name}, {folds=}, {fuses_adds=}", flush=True)
    return all(error <= TOLERANCE for error in errors.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="regular expression that picks cases")
    parser.add_argument(
        "--compile", choices=("off", *COMPILE_OPTIONS), default="default",
        help="`tuned` lets torch.compile write its own products for one sequence, and `max-autotune` for all",
    )  # fmt: skip
    options = parser.parse_args()
    compile_options = COMPILE_OPTIONS.get(options.compile)
    print(torch.cuda.get_device_name())
    cases = (("prefill 4096", 1, True), ("decode 1", 1, False), ("decode 32", 32, False))
    verdicts = [measure(*case, compile_options) for case in cases if re.search(options.only, case[0])]
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
