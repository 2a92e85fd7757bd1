import subprocess
import sys

from conftest import ROOT


def test_the_benchmark_fills_its_table_with_the_cpu_as_the_peer(llama, tmp_path):
    for build in ("default", "cublas"):
        (tmp_path / build).symlink_to(llama.folder)
    command = [
        sys.executable,
        ROOT / "tools/bench/ggml/llama_bench.py",
        tmp_path,
        tmp_path,
        "--check",
        "--peer",
        "none",
    ]
    table = subprocess.check_output(command, env=llama.environment(), text=True).splitlines()
    assert len(table) == 8
    assert all(float(line.split("|")[2].replace(",", "")) > 0 for line in table[2:])
