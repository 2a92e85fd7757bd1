"""Each function of tilewright.kernels against NumPy."""

import math

import numpy as np
import pytest
import tilewright as tw
from tilewright import kernels

RANDOM = np.random.default_rng(2)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def normalised(x, epsilon):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + epsilon)


def rms(x):
    return np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)


def silu(x):
    return x / (1 + np.exp(-x))


def attention(q, k, v, causal):
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    hidden = np.triu(np.ones(scores.shape[-2:], bool), 1) & causal
    return softmax(np.where(hidden, -np.inf, scores)) @ v


def ints(*values):
    return np.array(values, np.int32)


X, Y, ROW = floats(5, 40), floats(5, 40), floats(40)
Q, K, V = (floats(1, 2, 6, 16) for _ in range(3))
BYTES = np.round(9 * X).astype(np.int8)
WHOLE = BYTES.astype(np.float32)
BLOCKS = np.zeros((5, 2), [("scale", np.float16), ("values", np.int8, 32)])
BLOCKS["scale"], BLOCKS["values"] = 0.25, 9 * floats(5, 2, 32)
Q8, WEIGHTS = BLOCKS.view(np.uint8).reshape(5, 2, 34), BLOCKS["values"].reshape(5, 64) / np.float32(4)
TOKENS = ints(3, 0, 39, 7, 7)
LOSSES = -np.log(softmax(X)[range(5), TOKENS])
CHOSEN, BEST = np.eye(40, dtype=np.float32)[TOKENS], np.argsort(-X)[:, :3]
ANGLES = np.arange(4)[:, None] * 100.0 ** (-np.arange(8) / 8)
TABLE = np.hstack([np.cos(ANGLES), np.sin(ANGLES)]).astype(np.float32)
TURNED = (Q[0].view(np.complex64) * np.exp(1j * ANGLES[[3, 1], None])).astype(np.complex64).view(np.float32)
NORMAL = normalised(X, 1e-5)


def by_token(x):
    return x[0].swapaxes(0, 1)


def without_share(grad, x):
    return grad - x * (grad * x).mean(1, keepdims=True)


# The name, the inputs, the keywords, and what each output must become.
CASES = [
    ("copy", [X], {}, X),
    ("copy", [ROW.astype(np.float16)], {}, ROW.astype(np.float16)),
    ("copy", [Q.swapaxes(1, 2)], {}, Q.swapaxes(1, 2).astype(np.float16)),
    ("relu_add", [X, Y], {}, np.maximum(X + Y, 0)),
    ("transpose", [X], {}, X.T),
    ("softmax", [X], {"tile_cols": 16, "warps": 1}, softmax(X)),
    ("layer_norm", [X, ROW, ROW], {}, NORMAL * ROW + ROW),
    ("layer_norm", [X, ROW, ROW], {"epsilon": 2.0}, normalised(X, 2) * ROW + ROW),
    ("masked_mean", [X, Y > 0], {}, X.mean(1, where=Y > 0)),
    ("cumsum", [X], {}, X.cumsum(1)),
    ("matmul", [X, Y.T], {}, X @ Y.T),
    ("matmul", [Q[0], K[0].swapaxes(1, 2)], {}, Q[0] @ K[0].swapaxes(1, 2)),
    ("matmul", [WHOLE + 2**-12 * WHOLE, WHOLE.T], {"precision": "tf32"}, WHOLE @ WHOLE.T),
    ("matmul", [BYTES, BYTES.T], {}, (WHOLE @ WHOLE.T).astype(np.int32)),
    ("matmul_bias", [X, Y.T, ROW[:5]], {"activation": "relu"}, np.maximum(X @ Y.T + ROW[:5], 0)),
    ("matmul_add", [X, Y.T, X[:, :5]], {}, X @ Y.T + X[:, :5]),
    ("matmul_gated", [X, Y.T, X.T], {}, silu(X @ Y.T) * (X @ X.T)),
    ("matmul_scaled", [BYTES, BYTES.T, ROW[:5], ROW[5:6]], {}, WHOLE @ WHOLE.T * ROW[:5, None] * ROW[5]),
    ("grouped_matmul", [X, np.stack([X.T, Y.T]), ints(0, 2, 5)], {}, np.vstack([X[:2] @ X.T, X[2:] @ Y.T])),
    ("routed_matmul", [X, Y.T[None], (ints(0, 2), ints(4, 1), None, ROW[:2])], {}, X[[4, 1]] @ Y.T * ROW[:2, None]),
    ("quantized_matvec", [Q8, WEIGHTS[0]], {}, WEIGHTS @ WEIGHTS[0]),
    ("quantized_matmul", [Q8, WEIGHTS[:2]], {}, WEIGHTS[:2] @ WEIGHTS.T),
    (
        "linear",
        [Q8, WEIGHTS[:2]],
        {"bias": ROW[:5], "addend": X[:2, :5]},
        WEIGHTS[:2] @ WEIGHTS.T + ROW[:5] + X[:2, :5],
    ),
    ("dequantize", [Q8], {"format": "q8_0"}, WEIGHTS),
    ("quantized_embedding", [Q8, ints(4, 0)], {}, WEIGHTS[[4, 0]]),
    ("attention", [Q, K, V], {"causal": True}, attention(Q, K, V, True)),
    ("packed_attention", [*map(by_token, (Q, K, V)), (ints(0, 6),) * 2], {}, by_token(attention(Q, K, V, False))),
    ("rms_norm", [X, ROW], {}, X / rms(X) * ROW),
    ("rms_norm", [X[None], BYTES[0].astype(np.float16)], {}, (X / rms(X) * WHOLE[0])[None]),
    ("add_rms_norm", [X, ROW], {}, ((X + 7) / rms(X + 7) * ROW, X + 7)),
    ("rope_table", [100], {}, TABLE),
    ("rope", [Q[0], ints(3, 1), TABLE], {"pairs": "adjacent"}, TURNED),
    ("swiglu", [X, Y], {}, silu(X) * Y),
    ("gelu", [X], {}, (X * (1 + np.vectorize(math.erf)(X / math.sqrt(2))) / 2).astype(np.float32)),
    ("embedding", [X.T, TOKENS], {}, X.T[TOKENS]),
    ("gather_rows", [X[None, None], ints(3, 0)[None, None]], {}, X[None, None, [3, 0]]),
    ("sum_rows", [X], {}, X.sum(1)),
    ("argsort_rows", [X], {"is_descending": True}, np.argsort(-X).astype(np.int32)),
    ("masked_softmax", [X[None, None]], {"mask": ROW[None, None, None]}, softmax(X + ROW)[None, None]),
    ("sample_greedy", [X], {}, X.argmax(1).astype(np.int32)),
    ("sample", [X, TOKENS], {"top_k": 1, "seed": 2**63}, X.argmax(1).astype(np.int32)),
    ("sample_rows", [X, np.arange(5), TOKENS], {"min_p": np.ones(5, np.float32)}, X.argmax(1).astype(np.int32)),
    ("penalize", [X, TOKENS[:, None], ints(*[1] * 5)], {"presence": ROW[:5]}, X - CHOSEN * ROW[:5, None]),
    ("log_probabilities", [X, TOKENS[:, None]], {}, -LOSSES[:, None]),
    ("route_experts", [X], {"renormalize": False}, (BEST.astype(np.int32), np.take_along_axis(softmax(X), BEST, 1))),
    ("combine_experts", [X, ints([4, -1]), Y[:1, :2]], {}, X[4:] * Y[0, 0]),
    ("cross_entropy", [X, TOKENS], {}, LOSSES),
    ("cross_entropy_with_gradient", [X, TOKENS], {}, (LOSSES, softmax(X) - CHOSEN)),
    ("rms_norm_backward", [Y, X, ROW], {}, (without_share(Y * ROW, X / rms(X)) / rms(X), (Y * X / rms(X)).sum(0))),
    (
        "layer_norm_backward",
        [Y, X, ROW],
        {},
        (
            (without_share(Y * ROW, NORMAL) - (Y * ROW).mean(1, keepdims=True)) / X.std(1, keepdims=True),
            (Y * NORMAL).sum(0),
            Y.sum(0),
        ),
    ),
]


@pytest.mark.parametrize("name, inputs, keywords, expected", CASES, ids=[case[0] for case in CASES])
def test_a_function(name, inputs, keywords, expected):
    expected = expected if isinstance(expected, tuple) else (expected,)
    outputs = [np.full(each.shape, 7, each.dtype) for each in expected]
    getattr(kernels, name)(*outputs, *inputs, **keywords)
    for output, each in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output, each, rtol=1e-4, atol=1e-4)


def test_a_paged_cache():
    cache = np.zeros((2, 2, 16, 16), np.float32), np.zeros((2, 2, 16, 16), np.float32), ints([1])
    kernels.write_cache(cache, by_token(K), by_token(V), ints(*[0] * 6), ints(*range(6)))
    out = np.zeros((1, 2, 16), np.float32)
    kernels.paged_attention(out, Q[:, :, -1], cache, ints(6))
    np.testing.assert_allclose(out, attention(Q, K, V, False)[:, :, -1], rtol=1e-4, atol=1e-4)


def test_a_prompt_over_a_cache_of_q8_0():
    q, k, v = (floats(1, 1, 6, 32) for _ in range(3))
    cache = np.zeros((1, 1, 16, 1, 34), np.uint8), np.zeros((1, 1, 16, 1, 34), np.uint8), ints([0])
    kernels.write_cache(cache, by_token(k), by_token(v), ints(*[0] * 6), ints(*range(6)))
    out = np.zeros((6, 1, 32), np.float32)
    kernels.packed_paged_attention(out, by_token(q), cache, ints(0, 6), ints(6), causal=True, batch_invariant=True)
    np.testing.assert_allclose(out, by_token(attention(q, k, v, True)), atol=0.05)


def test_the_gradient_of_attention_to_its_values():
    q, k, v, d_out = (x.astype(np.float16) for x in (Q, K, V, floats(*V.shape)))
    out, d_q, d_k, d_v = (np.zeros_like(q) for _ in range(4))
    lse = np.zeros(q.shape[:3], np.float32)
    kernels.attention_with_lse(out, lse, q, k, v)
    kernels.attention_backward(d_q, d_k, d_v, d_out, out, lse, q, k, v)
    weights = softmax(q.astype(np.float32) @ k.swapaxes(2, 3) / 4)
    np.testing.assert_allclose(d_v, weights.swapaxes(2, 3) @ d_out, atol=5e-3)


def test_the_states_of_the_delta_rule_are_keywords():
    key, value = np.eye(16, dtype=np.float16)[3].reshape(1, 1, 1, 16), V[:, :1, :1].astype(np.float16)
    state, out = np.ones((1, 1, 16, 16), np.float32), np.zeros_like(value)
    g, beta = np.zeros((1, 1, 1), np.float32), np.ones((1, 1, 1), np.float16)
    kernels.gated_delta_rule(out, key, key, value, g, beta, initial_state=state, final_state=state, scale=1)
    np.testing.assert_allclose(out, value, atol=2e-3)
    np.testing.assert_allclose(state[0, 0], np.where(key.reshape(16, 1), value[0, 0], 1), atol=2e-3)


def test_the_first_step_of_adamw_follows_the_sign():
    parameters = np.zeros_like(ROW)
    kernels.adamw(parameters, np.zeros_like(ROW), np.zeros_like(ROW), ROW, step=1, learning_rate=0.5)
    np.testing.assert_allclose(parameters, -0.5 * np.sign(ROW), rtol=1e-4)


def test_sizes_and_settings_reach_the_library():
    with pytest.raises(tw.LaunchError, match="softmax"):
        kernels.softmax(floats(5, 41), X)
    with pytest.raises(tw.LaunchError, match="warps"):
        kernels.softmax(floats(5, 40), X, warps=99)
