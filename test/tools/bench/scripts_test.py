"""Runs every call that the benchmarks make of our kernels on `sim`, from a folder that is laid out as a pack is.

The argument is the folder of the libraries.
"""

import importlib
import math
import os
import random
import shutil
import signal
import struct
import sys
import tempfile
import unittest
from pathlib import Path
from unittest.mock import patch

import fake_torch
from fake_torch import BF16, BOOL, F32, FP8, I32, U8, indices_of, tensor

PACK = tempfile.TemporaryDirectory()
shutil.copytree(Path(__file__).resolve().parents[3] / "tools/bench", PACK.name, dirs_exist_ok=True)
Path(PACK.name, "lib").symlink_to(Path(sys.argv.pop(1)).resolve())
sys.path.insert(0, PACK.name)
fake_torch.install()
ours, model, decoding, layer = map(importlib.import_module, ("ours", "model_ours", "decoding", "model_layer"))
fused, fused_ours, isolation = map(importlib.import_module, ("fused_kernels", "fused_ours", "isolation"))
RANDOM = random.Random(1)


def values(*shape, dtype=F32):
    """Every type holds these exactly."""
    return tensor(lambda *_: RANDOM.randint(-4, 4) / 2, *shape, dtype=dtype)


def ints(*items):
    return tensor(items.__getitem__, len(items), dtype=I32)


def row(x, *index):
    return [x[*index, j] for j in range(x.shape[-1])]


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def softmax(scores):
    return [math.exp(score) / sum(map(math.exp, scores)) for score in scores]


def normalised(items, is_centred):
    centred = [item - is_centred * sum(items) / len(items) for item in items]
    return [item / math.sqrt(dot(centred, centred) / len(items) + 1e-5) for item in centred]


def gelu_tanh(x):
    return x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def attended(query, keys, items):
    return dot(softmax([dot(query, key) / math.sqrt(len(query)) for key in keys]), items)


X, Y, W = values(3, 8), values(3, 8), values(8)
Q, K, V = (values(1, 1, 4, 16) for _ in range(3))


class ScriptsTest(unittest.TestCase):
    def check(self, out, shape, element):
        self.assertEqual(out.shape, shape)
        tolerance = {F32: 1e-5, BF16: 2**-7, FP8: 2**-4, I32: 0}[out.dtype]
        for index in indices_of(shape):
            exact = element(*index)
            self.assertAlmostEqual(out[index], exact, delta=tolerance * (1 + abs(exact)), msg=index)

    def test_elementwise_and_rows(self):
        self.check(ours.copy(X), (3, 8), lambda i, j: X[i, j])
        self.check(ours.relu_add(X, Y), (3, 8), lambda i, j: max(X[i, j] + Y[i, j], 0))
        self.check(ours.transpose(X), (8, 3), lambda i, j: X[j, i])
        self.check(ours.softmax(X, warps=1, tma=0), (3, 8), lambda i, j: softmax(row(X, i))[j])
        self.check(ours.cumsum(X), (3, 8), lambda i, j: sum(row(X, i)[: j + 1]))
        self.check(ours.layer_norm(X, W, W), (3, 8), lambda i, j: (normalised(row(X, i), True)[j] + 1) * W[j])
        keep = tensor(lambda i, j: j < 2, 3, 8, dtype=BOOL)
        self.check(ours.masked_mean(X, keep), (3,), lambda i: (X[i, 0] + X[i, 1]) / 2)

    def test_matmuls(self):
        for run, dtype in (
            (ours.matmul, F32),
            (ours.matmul, FP8),
            (ours.matmul_accurate, FP8),
            (ours.linear, BF16),
            (ours.plain_matmul, BF16),
        ):
            a, b = values(3, 32, dtype=dtype), values(5, 32, dtype=dtype)
            self.check(run(a, b), (3, 5), lambda i, j, a=a, b=b: dot(row(a, i), row(b, j)))
        bias = values(5, dtype=BF16)
        self.check(
            ours.matmul_bias_gelu(a, b, bias), (3, 5), lambda i, j: gelu_tanh(dot(row(a, i), row(b, j)) + bias[j])
        )
        left, right = values(2, 3, 4, dtype=BF16), values(2, 4, 5, dtype=BF16)
        self.check(
            ours.batched_matmul(left, right),
            (2, 3, 5),
            lambda n, i, j: sum(left[n, i, k] * right[n, k, j] for k in range(4)),
        )

    def test_only_sgemm_keeps_all_bits(self):
        fine, one = tensor(lambda *_: 1 + 2**-15, 1, 1), tensor(lambda *_: 1, 1, 1)
        self.assertEqual((ours.sgemm(fine, one)[0, 0], ours.matmul(fine, one)[0, 0]), (1 + 2**-15, 1))

    def test_attention(self):
        def exact(query, seen, j):
            return attended(query, [row(K, 0, 0, n) for n in range(seen)], [V[0, 0, n, j] for n in range(seen)])

        self.check(ours.attention(Q, K, V, True), Q.shape, lambda b, h, i, j: exact(row(Q, 0, 0, i), i + 1, j))
        self.check(decoding.dense_attention(Q, K, V), Q.shape, lambda b, h, i, j: exact(row(Q, 0, 0, i), 4, j))
        q, table = values(1, 1, 16), tensor(lambda *_: 0, 1, 1, dtype=I32)
        self.check(
            decoding.paged_attention(q, K, V, table, ints(3)), q.shape, lambda s, h, j: exact(row(q, 0, 0), 3, j)
        )
        q = values(2, 1, 16)
        out = decoding.paged_queries(q, K, V, table, ints(0, 2), ints(3))
        self.check(out, q.shape, lambda t, h, j: exact(row(q, t, 0), 2 + t, j))

    def test_weights(self):
        block, x = struct.pack("e32b", 0.5, *range(32)), values(2, 32)
        blocks = tensor(lambda n, _, i: block[i], 3, 1, 34, dtype=U8)
        self.check(decoding.quantized_matmul(blocks, x), (2, 3), lambda i, n: dot(row(x, i), range(32)) / 2)
        b = values(2, 8, 4)
        self.check(
            decoding.grouped_matmul(X, b, ints(0, 1, 3)),
            (3, 4),
            lambda i, j: sum(X[i, k] * b[min(i, 1), k, j] for k in range(8)),
        )

    def test_attention_backward(self):
        q, k, v, d_out = (values(1, 1, 4, 16, dtype=BF16) for _ in range(4))

        def d_v(key, j):
            scores = ([dot(row(q, 0, 0, i), row(k, 0, 0, n)) / 4 for n in range(i + 1)] for i in range(key, 4))
            return sum(softmax(each)[key] * d_out[0, 0, len(each) - 1, j] for each in scores)

        self.check(fused_ours.attention_backward(d_out, q, k, v, True)()[2], v.shape, lambda b, h, n, j: d_v(n, j))
        packed = (tensor(lambda t, _, j, x=x: x[0, 0, t, j], 4, 1, 16, dtype=BF16) for x in (d_out, q, k, v))
        gradients = fused_ours.packed_attention_backward(*packed, ints(0, 4), group=1)()
        self.check(gradients[2], (4, 1, 16), lambda n, h, j: d_v(n, j))

    def test_mla_and_the_delta_rule(self):
        q, cache = values(1, 2, 16, dtype=BF16), values(1, 4, 16, dtype=BF16)
        out = fused_ours.mla_decode(q, cache, tensor(lambda *_: 0, 1, 1, dtype=I32), ints(3), 8, 0.25)()
        keys = [row(cache, 0, n) for n in range(3)]
        self.check(out, (1, 2, 8), lambda s, h, j: attended(row(q, 0, h), keys, [key[j] for key in keys]))
        key, v = tensor(lambda *at: at[3] == 5, 1, 1, 1, 16, dtype=BF16), values(1, 1, 1, 16, dtype=BF16)
        g, beta, state = values(1, 1, 1), tensor(lambda *_: 1, 1, 1, 1, dtype=BF16), values(1, 1, 16, 16)
        out, after = fused_ours.gated_delta_rule(key, key, v, g.new_zeros(1, 1, 1), beta, state)()
        self.check(out, v.shape, lambda *at: v[at] / 4)
        self.check(after, state.shape, lambda b, h, i, j: v[0, 0, 0, j] if i == 5 else state[b, h, i, j])

    def test_scaled_and_routed_matmuls(self):
        a, b, a_scales, two = (
            values(3, 32, dtype=FP8),
            values(32, 4, dtype=FP8),
            values(3, 1),
            tensor(lambda *_: 2, 1, 1),
        )
        one_group = [tensor(lambda _, i, j, x=x: x[i, j], 1, *x.shape, dtype=x.dtype) for x in (b, two)]
        for run in (
            fused_ours.matmul_block_scaled(a, b, a_scales, two),
            fused_ours.grouped_matmul_block_scaled(a, one_group[0], a_scales, one_group[1], ints(0, 3)),
        ):
            self.check(run(), (3, 4), lambda i, j: 2 * a_scales[i, 0] * dot(row(a, i), row(b.T, j)))
        experts, gates = values(2, 8, 4), values(2)
        out = fused_ours.routed_matmul(X, experts, ints(0, 1, 2), ints(2, 0), ints(1, 0), gates)()
        self.check(out, (2, 4), lambda i, j: gates[i] * sum(X[2 * i, k] * experts[1 - i, k, j] for k in range(8)))
        block, x = struct.pack("e16B", 0.5, *[0xA9] * 16), values(2, 64, dtype=BF16)
        out = fused_ours.quantized_matmul(tensor(lambda n, _, i: block[i], 3, 2, 18, dtype=U8), x, tma=1)()
        self.check(out, (2, 3), lambda i, n: dot(row(x, i), ([0.5] * 16 + [1] * 16) * 2))

    def test_each_fused_case_names_its_functions(self):
        for case in fused.all_cases().values():
            self.assertTrue(callable(getattr(fused_ours, case.function)))
            for name in (f"{case.function}_reference", *case.peers):
                self.assertTrue(callable(getattr(fused.fused_peer, name)))
        lines = list(fused.lines_of(case, {"ours": 100.0, "ours warps=8": "refused", "fla": 250.0}))
        self.assertEqual([line.split()[-1] for line in lines], ["2.50", "refused", "1.00"])

    def test_a_failure_costs_only_its_own_row(self):
        def measure(title):
            if title == "crashes":
                os._exit(1)
            if title == "hangs":
                signal.pause()
            return {"ours": isolation.FAILED if title == "fails" else 1.0, "worker": os.getpid()}

        rows = dict(isolation.each_row(measure, ["a", "b", "crashes", "fails", "c"], 600, "fork"))
        self.assertEqual([row and row["ours"] for row in rows.values()], [1.0, 1.0, None, isolation.FAILED, 1.0])
        self.assertEqual(rows["a"]["worker"], rows["b"]["worker"])
        self.assertNotEqual(rows["fails"]["worker"], rows["c"]["worker"])
        self.assertEqual(list(isolation.each_row(measure, ["hangs"], 0.01, "fork")), [("hangs", None)])

    def test_the_steps_of_a_model(self):
        self.check(model.rms_norm(X, W), (3, 8), lambda i, j: normalised(row(X, i), False)[j] * W[j])
        out, residual = model.add_rms_norm(X.new_zeros(3, 8), X, W)
        self.check(out, (3, 8), lambda i, j: normalised(row(X, i), False)[j] * W[j])
        self.check(residual, (3, 8), lambda i, j: X[i, j])
        self.check(model.swiglu(X, Y), (3, 8), lambda i, j: X[i, j] * Y[i, j] / (1 + math.exp(-X[i, j])))
        self.check(model.gelu(X, True), (3, 8), lambda i, j: gelu_tanh(X[i, j]))
        self.check(model.gelu(X, False), (3, 8), lambda i, j: X[i, j] * math.erfc(-X[i, j] / math.sqrt(2)) / 2)
        self.check(model.embedding(X, ints(2, 0)), (2, 8), lambda i, j: X[2 - 2 * i, j])
        heads, right_angles = values(1, 1, 4), tensor(lambda _, j: j // 2, 1, 4)
        for adjacent, apart in ((True, 1), (False, 2)):
            turned = model.rope(heads, ints(0), right_angles, adjacent)
            self.check(turned, (1, 1, 4), lambda t, h, j, d=apart: heads[0, 0, j ^ d] * (1 if j & d else -1))
        self.check(model.quantize_fp8(X, False)[0], (3, 8), lambda i, j: X[i, j] / model.FP8_SCALE)
        out, scales = model.quantize_fp8(X, True)
        self.check(scales, (3,), lambda i: max(map(abs, row(X, i))) / 448)
        self.check(out, (3, 8), lambda i, j: X[i, j] / scales[i])
        for settings in ((0, 0, 1), (9.0, 1, 1), (9.0, 0, 0.01)):
            self.check(model.sample(X, ints(0, 1, 2), *settings), (3,), lambda i: row(X, i).index(max(row(X, i))))

    def test_training(self):
        for run, is_centred in ((model.rms_norm_backward, False), (model.layer_norm_backward, True)):
            unit = [normalised(row(X, i), is_centred) for i in range(3)]
            gradients = run(Y, X, W)
            self.check(gradients[1], (8,), lambda j, unit=unit: sum(Y[i, j] * unit[i][j] for i in range(3)))
        self.check(gradients[2], (8,), lambda j: sum(Y[i, j] for i in range(3)))
        d_logits, losses = model.cross_entropy(X, ints(0, 1, 2))
        self.check(d_logits, (3, 8), lambda i, j: softmax(row(X, i))[j] - (i == j))
        self.check(losses, (3,), lambda i: -math.log(softmax(row(X, i))[i]))
        parameters, _, _ = model.adamw(*(W.new_zeros(8) for _ in range(3)), W, None)
        self.check(parameters, (8,), lambda j: -1e-3 * ((W[j] > 0) - (W[j] < 0)))

    def test_a_layer_whose_only_weights_pass_the_value_on(self):
        def of(element, *shape):
            return tensor(element, *shape, dtype=BF16)

        x, ones = values(1, 16, dtype=BF16), of(lambda _: 1, 16)
        weights = ones, of(lambda i, j: i == j + 32, 48, 16), of(lambda i, j: i == j, 16, 16), ones
        rest = x.new_zeros(32, 16), x.new_zeros(16, 16), None, None, ints(0), ints(0), values(1, 16)
        for starts in (None, ints(0, 1)):
            cache = x.new_zeros(1, 1, 4, 16), x.new_zeros(1, 1, 4, 16), tensor(lambda *_: 0, 1, 1, dtype=I32)
            with patch.multiple(layer, WIDTH=16, HEADS=1, HEAD_SIZE=16, HIDDEN=16):
                out = layer.in_ours(layer.Layer(x, *weights, *rest), layer.Pages(*cache, starts, ints(1), weights[1]))
            self.check(out, (1, 16), lambda _, j: x[0, j] + normalised(row(x, 0), False)[j])

    def test_mistakes(self):
        self.assertRaisesRegex(RuntimeError, "no setting 'warp'", ours.softmax, X, warp=4)
        self.assertRaisesRegex(RuntimeError, "warps", ours.softmax, X, warps=99)
        self.assertRaisesRegex(RuntimeError, r"no overload of softmax takes \(i32\[1\]", ours.softmax, ints(1))


with PACK:
    unittest.main()
