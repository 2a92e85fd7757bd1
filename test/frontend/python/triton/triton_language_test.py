"""Each family of Triton's ops, against PyTorch."""

import math

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def apply(out, x, y, F: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, F(tl.load(x + i), tl.load(y + i)))


def applied(function, x, y=None, dtype=None):
    out = torch.empty_like(x, dtype=dtype)
    apply[(1,)](out, x, x if y is None else y, function, x.numel())
    return out


@triton.jit
def usual_math(x, y):
    return (
        tl.exp(x) / y + tl.exp2(x) * tl.log(y) + tl.sqrt(y) * tl.rsqrt(y + 1) + tl.erf(x) + tl.sin(x) + tl.div_rn(x, y)
    )


@triton.jit
def library_math(x, y):
    first = (
        libdevice.tanh(x) + libdevice.log1p(y) + libdevice.pow(y, x) + libdevice.hypot(x, y) + libdevice.fast_expf(x)
    )
    return first + libdevice.ldexp(x, 3) + libdevice.float2int_rd(x) + libdevice.signbit(x) + libdevice.add_rz(x, y)


def test_math(device):
    x, y = torch.randn(64, device=device), torch.rand(64, device=device) + 0.5
    usual = x.exp() / y + x.exp2() * y.log() + (y / (y + 1)).sqrt() + x.erf() + x.sin() + x / y
    assert_close(applied(usual_math, x, y), usual)
    library = x.tanh() + y.log1p() + y**x + x.hypot(y) + x.exp() + 8 * x + x.floor() + (x < 0) + x + y
    assert_close(applied(library_math, x, y), library)


@triton.jit
def quotient(x, y):
    return x / y


@triton.jit
def exponential(x, y):
    return tl.exp(x)


def test_division_and_exp_hold_for_the_whole_range(device):
    x, y = torch.tensor([[3e38, 1e-40], [2e38, 2e-40]], device=device)
    assert_close(applied(quotient, x, y), x / y, rtol=1e-4, atol=0)
    x = torch.tensor([-90.0, -95.0], device=device)
    assert_close(applied(exponential, x), x.double().exp().float(), rtol=1e-3, atol=0)


def test_nan_rules(device):
    @triton.jit
    def kernel(out, x):
        i = tl.arange(0, 2)
        v = tl.load(x + i)
        tl.store(out + i, tl.maximum(v, 0.0))
        tl.store(out + 2 + i, tl.maximum(v, 0.0, propagate_nan=tl.PropagateNan.ALL))
        tl.store(out + 4 + i, tl.clamp(v, 1.0, 2.0))
        tl.store(out + 6 + i, tl.clamp(v, 1.0, 2.0, propagate_nan=tl.PropagateNan.ALL))
        tl.store(out + 8, tl.max(v))

    out = torch.empty(9, device=device)
    kernel[(1,)](out, torch.tensor([math.nan, 3.0], device=device))
    assert_close(out.cpu(), torch.tensor([0, 3, math.nan, 3, 1, 2, math.nan, 2, 3]), equal_nan=True)


@triton.jit
def integers(x, y):
    return x // y + x % y + (x >> 2) + tl.umulhi(x, y) + libdevice.popc(x) + libdevice.ffs(y)


def test_integers_round_toward_zero(device):
    x, y = [-7, 7, -(2**31), 5], [2, -2, 12, 2**30]
    expected = [
        int(a / b)
        + int(math.fmod(a, b))
        + (a >> 2)
        + ((a % 2**32) * (b % 2**32) >> 32)
        + (a % 2**32).bit_count()
        + (b & -b).bit_length()
        for a, b in zip(x, y, strict=True)
    ]
    got = applied(integers, *torch.tensor([x, y], dtype=torch.int32, device=device))
    assert [each % 2**32 for each in got.tolist()] == [each % 2**32 for each in expected]


@triton.jit
def hashed_copy(out, x, factor, shift, N: tl.constexpr):
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, tl.load(x + 100 + (i * factor + shift) % 100, mask=i * factor + shift < 2**30, other=-1))


@pytest.mark.parametrize(("factor", "shift"), [(3, 2), (3, -50), (2**29 + 7, 2), (-5, 2), (3, 2**31 - 9), (3, 2)])
def test_indices_wrap_at_32_bits(device, factor, shift):
    out = torch.empty(64, dtype=torch.int32, device=device)
    hashed_copy[(2,)](out, torch.arange(200, dtype=torch.int32, device=device), factor, shift, 32)
    wrapped = [(i * factor + shift + 2**31) % 2**32 - 2**31 for i in range(64)]
    assert out.tolist() == [100 + int(math.fmod(each, 100)) if each < 2**30 else -1 for each in wrapped]


@pytest.mark.parametrize("step", [4, 2**30])
def test_a_carried_offset_wraps_too(device, step):
    @triton.jit
    def kernel(out, x, step, n):
        offsets = tl.arange(0, 4)
        total = tl.zeros([4], tl.int32)
        for _ in range(n):
            total += tl.load(x + offsets, mask=(offsets >= 0) & (offsets < 64), other=0)
            offsets += step
        tl.store(out + tl.arange(0, 4), total + offsets)

    out = torch.empty(4, dtype=torch.int32, device=device)
    kernel[(1,)](out, torch.arange(64, dtype=torch.int32, device=device), step, 8)
    wrapped = [[(i + k * step) % 2**32 for k in range(9)] for i in range(4)]
    assert out.tolist() == [sum(each for each in row[:8] if each < 64) + row[8] for row in wrapped]


def test_an_index_may_be_the_remainder_of_a_hash_that_wraps_at_64_bits(device):
    @triton.jit
    def kernel(out, x, seed, n):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + 100 + (seed + i.to(tl.int64)) * 6364136223846793005 % n // 4))

    out = torch.empty(8, dtype=torch.int64, device=device)
    kernel[(1,)](out, torch.arange(200, device=device), 5, 101)
    hashes = torch.arange(5, 13) * 6364136223846793005
    assert hashes.min() < 0
    assert_close(out.cpu(), 100 + hashes.fmod(101).div(4, rounding_mode="trunc"))


def test_a_masked_load_gives_other_or_zero(device):
    @triton.jit
    def kernel(out, x, n):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i, mask=i < n))
        tl.store(out + 8 + i, tl.load(x + i, mask=i < n, other=-i))

    out = torch.empty(16, device=device)
    kernel[(1,)](out, torch.full((5,), 9.0, device=device), 5)
    assert out.tolist() == [9] * 5 + [0] * 3 + [9] * 5 + [-5, -6, -7]


def test_sums_of_integers_in_debug_mode(device):
    @triton.jit(debug=True)
    def kernel(out, x):
        i = tl.arange(0, 64)
        v = tl.load(x + i)
        tl.store(out + i, tl.sum(v) + tl.cumsum(v, 0))

    x, out = torch.randint(100, (2, 64), dtype=torch.int32, device=device)
    kernel[(1,)](out, x)
    assert_close(out, (x.sum() + x.cumsum(0)).int())


@triton.jit
def linear(a, x, b, y):
    return a * b, x * b + y


def test_shapes_reductions_and_scans(device):
    @triton.jit
    def kernel(out, x):
        i = tl.arange(0, 16)
        at = i[:, None] * 16 + i[None, :]
        m = tl.load(x + at)
        even, odd = tl.split(tl.reshape(m, 16, 8, 2))
        tl.store(out + at, tl.reshape(tl.join(odd, even), 16, 16))
        tl.store(out + 256 + at, tl.cumsum(tl.trans(m), 1, reverse=True))
        tl.store(out + 512 + at, tl.sort(m, 1) + tl.argmax(m, 1)[:, None] + tl.sum(m))
        tl.store(out + 768 + at, tl.gather(m, (at * 7 + 3) % 16, 0) + tl.flip(m, 0))
        tl.store(out + 1024 + at, tl.associative_scan((m / 4, m), 0, linear)[1])
        tl.store(out + 1280 + at, tl.histogram(i * i % 16, 16, mask=i > 2)[None, :])

    m, out = torch.randn(16, 16, device=device), torch.empty(6, 16, 16, device=device)
    kernel[(1,)](out, m)
    i, rows = torch.arange(256, device=device).view(16, 16), [m[0]]
    for row in m[1:]:
        rows.append(rows[-1] * row / 4 + row)
    expected = [
        m.view(16, 8, 2).flip(2).view(16, 16),
        m.T.flip(1).cumsum(1).flip(1),
        m.sort(1).values + m.argmax(1, keepdim=True) + m.sum(),
        m.gather(0, (i * 7 + 3) % 16) + m.flip(0),
        torch.stack(rows),
        (i[0, 3:] ** 2 % 16).bincount(minlength=16).float().expand(16, 16),
    ]
    assert_close(out, torch.stack(expected))


@triton.jit
def clipped(x, y):
    if x > y:
        if x > 2 * y:
            return x - y
        x += 1
    return x * y


@triton.jit(noinline=True)
def not_inlined(x):
    return x + 100


@triton.jit
def mapped(x, y):
    return tl.map_elementwise(clipped, x, y)


def test_early_returns_calls_and_loops(device):
    @triton.jit
    def kernel(out, n):
        i = tl.program_id(0)
        p = out + i
        if i % 2 == 0:
            if i == 4:
                tl.store(p, -4)
                return
            p += 12
        if i == 7:
            return
        total = 0
        for k in range(i, 0, -2):
            total += clipped(k, n)
        steps, spare = 0, 1
        while steps * steps < total:
            steps += spare
            spare = 3 - spare
        tl.store(p, not_inlined(steps))

    out = torch.zeros(24, dtype=torch.int32, device=device)
    kernel[(12,)](out, 3)
    expected = [0] * 24
    for i in set(range(12)) - {4, 7}:
        total = sum(clipped.fn(k, 3) for k in range(i, 0, -2))
        expected[i + 12 * (i % 2 == 0)] = 100 + next(s for s in range(99) if s % 3 != 2 and s * s >= total)
    expected[4] = -4
    assert out.tolist() == expected
    x = torch.arange(8, dtype=torch.int32, device=device)
    assert applied(mapped, x, torch.full_like(x, 3)).tolist() == [clipped.fn(k, 3) for k in range(8)]


def test_atomics_and_a_lock(device):
    @triton.jit
    def kernel(sums, largest, lock, count, x):
        i = tl.arange(0, 32)
        v = tl.load(x + tl.program_id(0) * 32 + i)
        tl.atomic_add(sums + i, v, mask=i < 30, sem="relaxed")
        tl.atomic_max(largest + i, v)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(count + i, tl.load(count + i) + i)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    x, sums, largest = torch.randn(5, 32, device=device), *torch.full((2, 32), -9.0, device=device)
    lock, count = torch.zeros(2, 32, dtype=torch.int32, device=device)
    kernel[(5,)](sums, largest, lock, count, x)
    assert_close(sums, x.sum(0) * (torch.arange(32, device=device) < 30) - 9)
    assert_close(largest, x.amax(0))
    assert count.tolist() == list(range(0, 160, 5))


@pytest.mark.skipif(not hasattr(tl, "atomic_poll"), reason="Triton 3.6 lacks these ops")
def test_programs_hand_on_a_value_by_atomic_loads_and_stores(device):
    @triton.jit
    def kernel(values, turn):
        i = tl.program_id(0)
        tl.atomic_poll(turn, i)
        tl.atomic_store(values + i + 1, 2 * tl.atomic_load(values + i, sem="relaxed") + 1, sem="relaxed")
        tl.atomic_store(turn, i + 1)

    values = torch.zeros(5, device=device)
    kernel[(4,)](values, torch.zeros(1, dtype=torch.int32, device=device))
    assert values.tolist() == [0, 1, 3, 7, 15]


def test_dependent_launch(device):
    @triton.jit
    def kernel(x):
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()
        tl.store(x, 2 * tl.load(x))

    x = torch.ones(1, device=device)
    for _ in range(3):
        compiled = kernel[(1,)](x, launch_pdl=True)
    assert x.item() == 8
    if compiled.metadata.target.arch >= 90:
        assert compiled.asm["ptx"].count("griddepcontrol") == 2


@triton.jit
def packed_assembly(x, y):
    text: tl.constexpr = "{ .reg .b32 t; not.b32 t, $2; and.b32 $0, $1, t; }"
    return tl.inline_asm_elementwise(text, "=r,r,r", [x, y], tl.int8, is_pure=True, pack=4)


@triton.jit
def widened_assembly(x, y):
    return tl.inline_asm_elementwise("mad.lo.s32 $0, $0, 3, ${2};", "=r,0,r", [x, y], tl.int8, is_pure=True, pack=1)


def test_inline_assembly(device):
    x, y = torch.randint(-128, 128, (2, 512), dtype=torch.int8, device=device)
    assert_close(applied(packed_assembly, x, y), x & ~y)
    assert_close(applied(widened_assembly, x, y), x * 3 + y)


@triton.jit
def narrowed(x, y):
    cut = x.to(tl.bfloat16, fp_downcast_rounding="rtz")
    return cut.to(tl.float32) + (y * 300).to(tl.float8e4nv).to(tl.float16) + x.to(tl.int8)


def test_conversions(device):
    x, y = torch.randn(2, 64, device=device)
    cut = (x.view(torch.int32) & -65536).view(torch.float32)
    saturated = (y * 300).clamp(-448, 448).to(torch.float8_e4m3fn).float()
    assert_close(applied(narrowed, x, y), cut + saturated + x.trunc())


@triton.jit
def one_dot(out, a, b, PRECISION: tl.constexpr, RUN: tl.constexpr = None):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i[None, :]
    product = tl.dot(tl.load(a + at), tl.load(b + at), input_precision=PRECISION, max_num_imprecise_acc=RUN)
    tl.store(out + at, product)


@pytest.mark.parametrize(
    ("precision", "least", "most"),
    [(None, 1e-4, 2e-3), ("ieee", 0, 5e-7), ("tf32x3", 0, 3e-6), ("bf16x3", 0, 2e-5), ("bf16x6", 0, 1e-6)],
)
def test_dot_precisions(device, precision, least, most):
    a, b, out = torch.randn(3, 64, 64, device=device)
    one_dot[(1,)](out, a, b, precision)
    exact = a.double() @ b.double()
    assert least <= (out - exact).norm() / exact.norm() < most


@pytest.mark.parametrize(("dtype", "run"), [(torch.int8, None), (torch.float8_e4m3fn, None), (torch.float8_e5m2, 32)])
def test_dots_of_bytes(device, dtype, run):
    a, b = torch.randint(-4, 5, (2, 64, 64), device=device).float()
    out = torch.empty_like(a)
    one_dot[(1,)](out, a.to(dtype), b.to(dtype), None, run)
    assert torch.equal(out, a @ b)


def test_scaled_dot(device):
    @triton.jit
    def kernel(out, a, a_scales, b, b_scales):
        i, half, two = tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 2)
        at, scales = i[:, None] * 64 + i[None, :], i[:, None] * 2 + two[None, :]
        right = tl.load(b + half[:, None] * 64 + i[None, :])
        product = tl.dot_scaled(
            tl.load(a + at), tl.load(a_scales + scales), "e4m3", right, tl.load(b_scales + scales), "e2m1"
        )
        tl.store(out + at, product)

    a = torch.randn(64, 64, device=device).to(torch.float8_e4m3fn)
    b = torch.randint(256, (32, 64), dtype=torch.uint8, device=device)
    scales = torch.randint(125, 130, (2, 64, 2), dtype=torch.uint8, device=device)
    out = torch.empty(64, 64, device=device)
    kernel[(1,)](out, a, scales[0], b, scales[1])
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=device)
    decoded = torch.cat([sizes, -sizes])[torch.stack([b & 15, b >> 4], 1).view(64, 64).long()]
    left, right = (2.0 ** (scales.float() - 127)).repeat_interleave(32, 2)
    assert_close(out, (a.float() * left) @ (decoded * right.T), rtol=1e-4, atol=1e-3)


@triton.jit
def descriptor_matmul(c, a, b, K):
    row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
    total = tl.zeros([64, 64], tl.float32)
    for k in range(0, K, 32):
        total = tl.dot(a.load([row, k]), b.load([1, column, k]).reshape(64, 32).T, total)
    c.store([row, column], total)


def test_descriptors_from_the_host_use_tma(device):
    a, b = torch.randn(100, 72, device=device).half(), torch.randn(2, 88, 72, device=device).half()
    c = torch.zeros(100, 88, device=device)
    blocks = (c, [64, 64]), (a, [64, 32]), (b, [1, 64, 32])
    compiled = descriptor_matmul[(2, 2)](*(TensorDescriptor.from_tensor(*each) for each in blocks), 72)
    assert_close(c, a.float() @ b[1].float().T, rtol=1e-4, atol=1e-3)
    assert compiled.metadata.remarks == [] and "cp.async.bulk.tensor" in compiled.asm["ptx"]


def test_descriptors_pad_reduce_and_gather(device):
    @triton.jit
    def kernel(source, sums, picked, x, rows):
        block = source.load([4, 0])
        made = tl.make_tensor_descriptor(sums, [8, 16], [16, 1], [8, 16])
        made.atomic_add([0, 0], block)
        lines = tl.make_tensor_descriptor(x, [rows, 16], [16, 1], [1, 16])
        i = tl.arange(0, 8)
        tl.make_tensor_descriptor(picked, [8, 16], [16, 1], [1, 16]).scatter(lines.gather(i * 2, 0), 7 - i, 0)

    x = torch.randn(9, 16, device=device)
    for padding, fill in ("zero", 0), ("nan", math.nan):
        sums, picked = torch.ones(2, 8, 16, device=device)
        kernel[(1,)](TensorDescriptor.from_tensor(x, [8, 16], padding), sums, picked, x, 9)
        assert_close(sums, 1 + torch.cat([x[4:], torch.full_like(x[:3], fill)]), equal_nan=True)
        assert_close(picked, torch.cat([x[::2], torch.zeros_like(x[:3])]).flip(0))


def test_random_numbers_are_philox(device):
    @triton.jit
    def kernel(out):
        for i in tl.static_range(4):
            tl.store(out + i, tl.randint4x(0, tl.zeros([], tl.int32))[i])

    out = torch.empty(4, dtype=torch.int64, device=device)
    kernel[(1,)](out)
    # The first known answer of Random123.
    assert [each % 2**32 for each in out.tolist()] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@triton.jit
def chained(a, b, out, M: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, K)
    x, y = tl.load(a + rows * K + columns), tl.load(b + columns[:, None] * K + columns)
    z = tl.dot(y, y, input_precision=PRECISION)
    first = tl.dot(tl.dot(x, z, input_precision=PRECISION), tl.trans(z), input_precision=PRECISION)
    tl.store(out + rows * K + columns, tl.dot(first, y, input_precision=PRECISION))


@pytest.mark.parametrize(("m", "k", "warps"), [(16, 16, 1), (32, 32, 2), (16, 64, 4), (64, 16, 4)])
@pytest.mark.parametrize(("precision", "most"), [("tf32", 1e-2), ("tf32x3", 1e-5)])
def test_a_chain_of_dots_in_tf32(device, m, k, warps, precision, most):
    a, b, out = (torch.randn(rows, k, device=device) for rows in (m, k, m))
    chained[(1,)](a, b, out, m, k, precision, num_warps=warps)
    z = b.double() @ b.double()
    expected = a.double() @ z @ z.T @ b.double()
    assert (out - expected).norm() < most * expected.norm()
