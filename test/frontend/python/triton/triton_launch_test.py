"""Launches, autotuning, errors, the simulator's checks and torch.compile."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tilewright as tw
import tilewright.triton
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor

ROOT = Path(__file__).parents[4]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def line_of(kernel, text):
    """As "file.py:12"."""
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if text in line)}"


@triton.jit
def axpy(y, x, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


# The first config needs more than any GPU has.
CONFIGS = [triton.Config({"BM": size, "BK": 32}, num_warps=warps) for size, warps in ((1024, 1), (64, 4), (32, 2))]


@triton.autotune(CONFIGS, key=["M", "N", "K"])
@triton.heuristics({"EVEN": lambda arguments: arguments["K"] % arguments["BK"] == 0})
@triton.jit
def matmul(c, a, b, M, N, K, am, ak, bk, bn, BM: tl.constexpr, BK: tl.constexpr, EVEN: tl.constexpr):
    group, place = tl.program_id(0) // (2 * tl.cdiv(N, BM)), tl.program_id(0) % (2 * tl.cdiv(N, BM))
    height = min(tl.cdiv(M, BM) - 2 * group, 2)
    rows, columns = (2 * group + place % height) * BM + tl.arange(0, BM), place // height * BM + tl.arange(0, BM)
    k = tl.arange(0, BK)
    a += (rows % M)[:, None] * am + k[None, :] * ak
    b += k[:, None] * bk + (columns % N)[None, :] * bn
    total = tl.zeros([BM, BM], tl.float32)
    for step in range(tl.cdiv(K, BK)):
        inside = EVEN | (k < K - step * BK)
        total = tl.dot(tl.load(a, mask=inside[None, :], other=0), tl.load(b, mask=inside[:, None], other=0), total)
        a += BK * ak
        b += BK * bk
    tl.store(c + rows[:, None] * N + columns[None, :], total, mask=(rows < M)[:, None] & (columns < N)[None, :])


@pytest.mark.parametrize(("m", "n", "k"), [(144, 80, 112), (33, 17, 64)])
def test_an_autotuned_matmul_through_pointers(device, m, n, k):
    a, b = torch.randn(m, k, device=device).half(), torch.randn(k, n, device=device).half()
    c = torch.empty(m, n, device=device)
    compiled = matmul[lambda meta: (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BM"]),)](
        c, a, b, m, n, k, *a.stride(), *b.stride()
    )
    assert_close(c, a.float() @ b.float(), rtol=1e-4, atol=1e-3)
    assert matmul.best_config in CONFIGS[1:]
    assert n % 16 != 0 or not [each for each in compiled.metadata.remarks if "[tma]" in each]


def test_kinds_of_arguments(device):
    @triton.jit
    def kernel(
        out, pair, nothing, flag, big, unsigned, half: tl.float16, double: tl.float64, one, bits, NAME: tl.constexpr
    ):
        tl.static_assert(nothing is None and NAME == "name")
        values = tl.load(pair[0]), pair[1][0], pair[1][1], flag, big, unsigned, half, double, one, tl.load(bits)
        for i in tl.static_range(10):
            tl.store(out + i, values[i])

    out, x = torch.empty(10, dtype=torch.float64, device=device), torch.full((1,), 2.0, device=device)
    bits = triton.reinterpret(x, tl.int32)
    kernel[(1,)](out, (x, (1, -3)), None, True, -(2**40), 2**63, 0.5, 0.1, 1, bits, "name")
    assert out.tolist() == [2, 1, -3, 1, -(2**40), 2**63, 0.5, 0.1, 1, 2**30]


@triton.jit
def shift(source, target, places):
    i = tl.arange(0, 256)
    tl.store(target + tl.load(places) + i, i)
    tl.debug_barrier()
    tl.store(source + 256 + i, tl.load(source + 255 - i))


def test_tensors_may_overlap_outside_their_own_elements(device):
    memory = torch.zeros(600, dtype=torch.int32, device=device)
    shift[(1,)](memory[:1], memory[550:], torch.tensor([-550], dtype=torch.int32, device=device))
    assert memory[256:512].tolist() == list(range(255, -1, -1))


def test_an_empty_grid_and_empty_tensors(device):
    nothing = torch.empty(0, device=device)
    assert axpy[(0,)](nothing, nothing, 1.0, 0, 64).metadata.compiler == "tilewright"
    assert axpy[(1,)](nothing, nothing, 1.0, 0, 64).metadata.compiler == "tilewright"


def test_a_cooperative_grid_must_be_resident(device):
    @triton.jit
    def kernel(out, arrived):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.atomic_add(out, tl.atomic_add(arrived, 0))

    out, arrived = (torch.zeros(1, dtype=torch.int32, device=device) for _ in range(2))
    kernel[(5,)](out, arrived, launch_cooperative_grid=True)
    assert out.item() == 25
    with pytest.raises(tw.LaunchError, match="resident at once"):
        kernel[(100_000,)](out, arrived, launch_cooperative_grid=True)


def test_descriptors_and_shared_memory_follow_the_target(on_sim):
    @triton.jit
    def square(out, x, K):
        total = tl.zeros([128, 128], tl.float32)
        for k in range(0, K, 128):
            total = tl.dot(x.load([0, k]), x.load([k, 0]), total)
        out.store([0, 0], total)

    x, shared = torch.randint(-3, 4, (100, 96)).half(), []
    for target in "sim:sm_86", "sim:sm_90a":
        tilewright.triton.enable(device=target)
        out = torch.zeros(100, 96)
        descriptors = (TensorDescriptor.from_tensor(each, [128, 128]) for each in (out, x))
        shared.append(square[(1,)](*descriptors, 96, num_warps=8).metadata.shared)
        assert_close(out, x.float() @ x[:96].float())
    assert shared[0] < 100 * 1024 < shared[1]


@pytest.mark.parametrize("steps", [1, 3])
def test_small_fma_dots_cap_the_registers_only_outside_loops(device, steps):
    @triton.jit
    def power(x, steps):
        at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        m = tl.load(at)
        for _ in range(steps):
            m = tl.dot(m, m, input_precision="ieee")
        tl.store(at, m)

    x = torch.randn(16, 16, device=device) / 4
    expected = x.double().matrix_power(2**steps).float()
    assert (".maxnreg 128" in power[(1,)](x, steps).asm["ptx"]) == (steps == 1)
    assert_close(x, expected)


@triton.jit
def bessel(x):
    tl.store(x, tl.extra.libdevice.jn(2, tl.load(x)))


def test_a_refusal_names_the_cause_and_the_line(device):
    with pytest.raises(tw.KernelError, match=f"{line_of(bessel, 'jn')}: error: .*'__nv_jnf'"):
        bessel[(1,)](torch.ones(1, device=device))


def test_a_failed_assert_and_a_print(device, capfd):
    @triton.jit(debug=True)
    def kernel(x):
        tl.device_print("{x}", tl.load(x))
        tl.device_assert(tl.load(x) > 7, "too {small}")

    with pytest.raises(tw.DeviceError, match=f"{line_of(kernel, 'too')}.*too {{small}}"):
        kernel[(1,)](torch.full((1,), 7, device=device))
        tw.synchronize()
    assert "{x}: 7" in capfd.readouterr().out


def test_sim_finds_a_stray_access(on_sim):
    with pytest.raises(tw.DeviceError, match=line_of(axpy, "tl.store")):
        axpy[(1,)](torch.zeros(64), torch.zeros(60), 1.0, 63, 64)


def test_sim_finds_a_race(on_sim):
    @triton.jit
    def kernel(total):
        tl.store(total, tl.load(total) + tl.program_id(0))

    with pytest.raises(
        tw.DeviceError, match=f"(?s)race.*{line_of(kernel, 'tl.store')}|{line_of(kernel, 'tl.store')}.*race"
    ):
        kernel[(4,)](torch.zeros(1))


def test_sim_counts_sectors_and_bank_conflicts_by_line(on_sim):
    @triton.jit
    def kernel(out, x):
        i = tl.arange(0, 1024)
        spread = tl.load(x + i * 8)
        picked = tl.gather(spread, i * 32 % 1024, 0)
        tl.store(out + i, picked)

    with tilewright.triton.access_report() as report:
        kernel[(1,)](torch.empty(1024), torch.zeros(8192))
    rows = {(f"{row.file}:{row.line}", row.kind): row for row in report.lines}
    assert rows[line_of(kernel, "tl.load"), "global load"].sectors == 1024
    assert rows[line_of(kernel, "tl.store"), "global store"].sectors == 128
    assert rows[line_of(kernel, "tl.gather"), "shared load"].bank_conflicts > 0
    assert "triton_launch_test.py" in str(report)


def test_torch_compile_with_a_users_kernel_and_inductors_own(device):
    def function(x):
        y = x.sin()
        axpy[(2,)](y, x, 2.0, x.numel(), 128)
        return y.softmax(1)

    compilers = []
    x = torch.randn(5, 40, device=device)
    with triton.knobs.compilation.scope(), torch._inductor.config.patch(cpu_backend="triton"):
        triton.knobs.compilation.listener = lambda metadata, **others: compilers.append(
            (metadata["name"], metadata["compiler"])
        )
        assert_close(torch.compile(function, fullgraph=True)(x), (x.sin() + 2 * x).softmax(1))
    assert {compiler for _, compiler in compilers} == {"tilewright"}
    assert any(name.startswith("triton_") for name, _ in compilers) and any("axpy" in name for name, _ in compilers)


@needs_gpu
def test_fallback_and_disable():
    x = torch.ones(1, device="cuda")
    try:
        tilewright.triton.enable(fallback=True)
        bessel[(1,)](x)
        assert x.item() == pytest.approx(0.1149035)
        assert [(each.kernel, "__nv_jnf" in each.reason) for each in tilewright.triton.fallbacks()] == [
            ("bessel", True)
        ]
        assert "cubin" not in axpy[(1,)](x, x, 1.0, 1, 64).asm
        tilewright.triton.disable()
        assert "cubin" in axpy[(1,)](x, x, 1.0, 1, 64).asm
        assert x.item() == pytest.approx(4 * 0.1149035)
    finally:
        tilewright.triton.enable()


@needs_gpu
def test_streams_and_graphs():
    x, y = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**7)
        x.mul_(2)
        axpy[(8,)](y, x, 1.0, 1000, 128)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        axpy[(8,)](y, x, 1.0, 1000, 128)
        axpy[(8,)](y, y, 1.0, 1000, 128)
    graph.replay()
    graph.replay()
    assert y.tolist() == [20] * 1000


@needs_gpu
def test_a_cpu_tensor_is_refused_unless_it_is_pinned():
    y = torch.zeros(64, device="cuda")
    with pytest.raises(ValueError, match="x is a CPU tensor"):
        axpy[(1,)](y, torch.ones(64), 1.0, 64, 64)
    axpy[(1,)](y, pinned := torch.ones(64).pin_memory(), 1.0, 64, 64)
    assert_close(y.cpu(), pinned)


def shell(command, folder=None):
    """Runs it with this checkout's `tw` and libraries, and gives its output."""
    paths = {"PATH": f"{ROOT}/build/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": f"{ROOT}/build"}
    environment = os.environ | paths | {"PYTHON": sys.executable}
    return subprocess.check_output(["bash", "-ec", command], cwd=folder, env=environment, text=True)


def test_the_tutorial_goes_from_python_to_c():
    assert "0 of 4736 elements wrong" in shell("docs/tutorials/8_triton.sh", ROOT)


CALLER = r"""
#include <stdio.h>
#include "hashes.twb.h"
int main(void) {
  tw_bundle* bundle;
  tw_device* device;
  void* out;
  int32_t host[8], factors[] = {3, -5, (1 << 29) + 7};
  if (hashes_embedded(&bundle) || tw_device_open("auto", &device) || tw_allocate(device, sizeof host, &out)) return 1;
  const tw_stream stream = tw_device_stream(device);
  for (int k = 0; k < 3; ++k) {
    if (hashes_mark(bundle, stream, (tw_grid){1, 1, 1}, out, factors[k])) return 1;
    if (tw_copy(stream, host, out, sizeof host)) return 1;
    for (int i = 0; i < 8; ++i) printf("%d ", host[i]);
  }
}
"""


def test_a_bundle_keeps_indices_that_wrap(device, tmp_path):
    @triton.jit
    def mark(out, factor):
        i = tl.arange(0, 8)
        tl.store(out + i, -1)
        tl.debug_barrier()
        tl.store(out + i, i * factor // 4, mask=i * factor // 4 < 2**28)

    with tilewright.triton.export(tmp_path, mark):
        mark[(1,)](torch.empty(8, dtype=torch.int32, device=device), 3)
    (tmp_path / "main.c").write_text(CALLER)
    build = 'eval "cc main.c hashes.twb.c $(pkg-config --cflags --libs tilewright-runtime) -o app"'
    printed = shell(f"tw aot mark.0.ttir -o hashes.twb; {build}; ./app", tmp_path)
    products = torch.tensor([[3], [-5], [2**29 + 7]], dtype=torch.int32) * torch.arange(8, dtype=torch.int32)
    quarters = products.div(4, rounding_mode="trunc").flatten()
    assert [int(each) for each in printed.split()] == quarters.where(quarters < 2**28, -1).tolist()


def test_explain_does_not_replay_a_store_through_a_table_of_addresses(tmp_path):
    (tmp_path / "table.py").write_text("""
import tilewright.triton, torch, triton, triton.language as tl
@triton.jit
def count(table, counter):
    at = tl.load(table).to(tl.pointer_type(tl.int64))
    tl.store(at, tl.load(at) + 1)
tilewright.triton.enable(device="sim")
counter = torch.zeros(1, dtype=torch.int64)
count[(1,)](torch.tensor([counter.data_ptr()]), counter)
print("counted", counter.item())
""")
    printed = shell('tw explain -o page.html -- "$PYTHON" table.py 2>&1', tmp_path)
    assert "counted 1" in printed and "'count' was not run again" in printed


@needs_gpu
def test_a_kernel_that_spills_gets_twice_the_warps(tmp_path):
    @triton.jit
    def square(out, x):
        i, k = tl.arange(0, 128), tl.arange(0, 32)
        total = tl.zeros([128, 128], tl.float32)
        for step in range(4):
            part = tl.load(x + i[:, None] * 128 + step * 32 + k)
            total = tl.dot(part, part.T, total)
        tl.store(out + i[:, None] * 128 + i, total)

    x, out = torch.randn(128, 128, device="cuda").half(), torch.empty(128, 128, device="cuda")
    with tilewright.triton.export(tmp_path, square):
        compiled = square[(1,)](out, x, num_warps=2)
    assert_close(out, x.float() @ x.float().T, rtol=1e-4, atol=1e-3)
    assert compiled.n_spills == 0
    assert '"num_warps": 4' in (tmp_path / "square.0.json").read_text()
