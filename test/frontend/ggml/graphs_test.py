"""Graphs that no model of the other tests has, built with ggml's own functions and compared with its CPU back end."""

import ctypes
import os
import random
from ctypes import c_float, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from conftest import LlamaCpp

F32, I32 = 0, 26
WIDTH, HEAD, TOKENS, CELLS = 32, 16, 3, 4


class Ggml:
    """`ggml.add(...)` calls `ggml_add`. A pointer is an integer."""

    def __init__(self):
        self.library = ctypes.CDLL(LlamaCpp.folder / "libggml.so", ctypes.RTLD_GLOBAL)

    def __getattr__(self, name):
        function = getattr(self.library, "ggml_" + name)
        function.restype = c_void_p
        types = {int: c_int64, float: c_float}
        return lambda *arguments: function(
            *(types[type(each)](each) if type(each) in types else each for each in arguments)
        )

    def context(self):
        class Parameters(ctypes.Structure):
            _fields_ = [("bytes", c_size_t), ("memory", c_void_p), ("no_alloc", ctypes.c_bool)]

        return self.init(Parameters(4 << 20, None, True))


@pytest.fixture(scope="module")
def ggml(llama):
    own, environment = Ggml(), llama.environment()

    def load(path):
        return own.backend_dev_init(own.backend_reg_dev_get(own.backend_load(os.fsencode(path)), 0), None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TW_DEVICE", environment["TW_DEVICE"])
        own.cpu, own.ours = load(llama.folder / "libggml-cpu.so"), load(environment["GGML_BACKEND_PATH"])
    # Its threads spin while they wait for one another.
    ctypes.CDLL(llama.folder / "libggml-cpu.so").ggml_backend_cpu_set_n_threads(c_void_p(own.cpu), 1)
    return own


class Graph:
    """`graph.add(a, b)` makes a node."""

    def __init__(self, ggml):
        self.ggml, self.leaves, self.nodes = ggml, ggml.context(), ggml.context()
        self.graph, self.values, self.results = ggml.new_graph(self.nodes), {}, []
        self.numbers = np.random.default_rng(0)

    def __getattr__(self, name):
        return lambda *arguments: getattr(self.ggml, name)(self.nodes, *arguments)

    def leaf(self, values):
        sizes = (c_int64 * values.ndim)(*reversed(values.shape))
        tensor = self.ggml.new_tensor(self.leaves, I32 if values.dtype == np.int32 else F32, values.ndim, sizes)
        self.values[tensor] = values
        return tensor

    def normal(self, *shape, deviation=1.0):
        return self.leaf(self.numbers.normal(0, deviation, shape).astype(np.float32))

    def place(self, node):
        """Puts a node, and those that it needs, at the end of the graph."""
        self.ggml.build_forward_expand(self.graph, node)
        return node

    def keep(self, node):
        self.ggml.set_output(node)
        self.results.append(self.place(node))

    def compute(self, backend, is_scheduled):
        """The results, and then the leaves. Without the scheduler, the back end has no say in where tensors lie."""
        ggml = self.ggml
        ggml.backend_alloc_ctx_tensors(self.leaves, backend)
        for tensor, values in self.values.items():
            ggml.backend_tensor_set(tensor, values.ctypes.data, 0, values.nbytes)
        if is_scheduled:
            scheduler = ggml.backend_sched_new((c_void_p * 2)(backend, ggml.cpu), None, 2, 2048, 0, 0)
            status = ggml.backend_sched_graph_compute(scheduler, self.graph)
        else:
            ggml.gallocr_alloc_graph(ggml.gallocr_new(ggml.backend_get_default_buffer_type(backend)), self.graph)
            status = ggml.backend_graph_compute(backend, self.graph)
        assert ctypes.c_int(status or 0).value == 0
        results = []
        for tensor in [*self.results, *(leaf for leaf, values in self.values.items() if values.dtype == np.float32)]:
            results.append(np.empty(ggml.nelements(tensor), np.float32))
            ggml.backend_tensor_get(tensor, results[-1].ctypes.data, 0, results[-1].nbytes)
        return results


def compare(ggml, build, is_scheduled):
    def results(backend, is_scheduled):
        graph = Graph(ggml)
        build(graph)
        return graph.compute(backend, is_scheduled)

    for actual, expected in zip(results(ggml.ours, is_scheduled), results(ggml.cpu, False), strict=True):
        assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()


def build_at_random(graph, seed):
    """Begins the patterns that are fused, and continues them in any order, so that ggml reuses memory within them."""
    choose = random.Random(seed)
    positions, cells = graph.leaf(np.int32([5, 0, 2])), graph.leaf(np.int32([3, 0, 1]))
    caches = [graph.normal(CELLS, WIDTH) for _ in range(2)]
    done = [graph.place(graph.scale(graph.normal(TOKENS, WIDTH), 1.0))]

    def node(name, *arguments):
        return graph.place(getattr(graph, name)(*arguments))

    def recent():
        return choose.choice(done[-3:])

    def norm(x, width):
        yield (x := node("rms_norm", x, 1e-5))
        return node("mul", x, graph.normal(width))

    def products(count):
        x = (yield from norm(recent(), WIDTH)) if choose.random() < 0.6 else recent()
        # One after the other in memory.
        weights = [graph.normal(WIDTH, WIDTH, deviation=WIDTH**-0.5) for _ in range(count)]
        results = []
        for each in choose.sample(weights, count):
            yield
            results.append(node("mul_mat", each, x))
        yield
        return results

    def residual():
        (y,) = yield from products(1)
        if choose.random() < 0.3:
            yield (y := node("add", y, graph.normal(WIDTH)))
        done.append(node("add", *choose.sample([y, recent()], 2)))

    def gated():
        gate, up = yield from products(2)
        done.append(node("swiglu_split", gate, up))

    def projections():
        for y in (yield from products(choose.randint(1, 3))):
            if rotates := choose.random() < 0.7:
                y = node("reshape_3d", y, HEAD, WIDTH // HEAD, TOKENS)
                if choose.random() < 0.3:
                    y = yield from norm(y, HEAD)
                yield (y := node("reshape_2d", node("rope", y, positions, HEAD, 0), WIDTH, TOKENS))
            if rotates and choose.random() < 0.5:
                done.append(y)
            else:
                yield node("set_rows", choose.choice(caches), y, cells)

    def read_cache():
        yield done.append(node("get_rows", choose.choice(caches), cells))

    def unfused():
        yield done.append(node(choose.choice(["tanh", "tanh_inplace"]), recent()))

    waiting = [choose.choice([residual, gated, projections, projections, read_cache, unfused])() for _ in range(10)]
    while waiting:
        pattern = choose.choice(waiting[:2])
        if next(pattern, "end") == "end":
            waiting.remove(pattern)
    graph.keep(graph.add(graph.add(done[-1], done[len(done) // 2]), choose.choice(done)))


@pytest.mark.parametrize("is_scheduled", [False, True])
def test_fused_steps_meet_the_memory_that_their_nodes_mean(ggml, is_scheduled):
    for seed in range(30 * int(os.environ.get("TW_GGML_CASES", "1"))):
        print("seed", seed)
        compare(ggml, lambda graph, seed=seed: build_at_random(graph, seed), is_scheduled)


def test_a_result_of_the_cpu_is_changed_in_place_by_the_cpu(ggml):
    """So MiniMax-M3 and GLM-5 make their sparse masks."""

    def build(graph):
        rows = graph.repeat_4d(graph.normal(WIDTH), WIDTH, CELLS, 1, 1)
        written = graph.set_rows(rows, graph.scale(graph.normal(2, WIDTH), 2.0), graph.leaf(np.int32([3, 1])))
        graph.keep(graph.add(graph.reshape_1d(written, CELLS * WIDTH), graph.normal(CELLS * WIDTH)))

    compare(ggml, build, is_scheduled=True)


def test_a_transposed_row_is_copied_to_another_shape(ggml):
    """ggml calls it contiguous, although its first stride is that of a whole row."""

    def build(graph):
        row = graph.transpose(graph.normal(6))
        graph.place(graph.cpy(row, graph.view_2d(graph.normal(3, 4), 2, 3, 16, 0)))
        graph.place(graph.cpy(graph.normal(3, 2), graph.transpose(graph.normal(6))))
        # The memory that a wrong stride would reach.
        graph.normal(64)

    compare(ggml, build, is_scheduled=False)
