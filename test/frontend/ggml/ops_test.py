"""A seeded sample of test-backend-ops, ggml's own judge. TW_GGML_CASES scales it, and TW_GGML_SEED picks another."""

import csv
import math
import os
import random
import re

import pytest

# The ops with the cases to take of each. The last names are those of graphs that a back end may fuse.
SAMPLE = {
    "ABS|NEG|TANH|RELU|SIGMOID|GELU|GELU_ERF|SILU|EXP|SOFTPLUS|SQR|SQRT|LOG|SIN|COS|CLAMP|SCALE|FILL": 40,
    "REGLU|GEGLU|SWIGLU|GEGLU_ERF|SWIGLU_OAI": 20,
    "ADD|SUB|MUL|DIV": 30,
    "CPY|CONT|DUP": 50,
    "GET_ROWS": 20,
    "SET_ROWS": 30,
    "NORM|RMS_NORM": 10,
    "SOFT_MAX": 15,
    "SUM_ROWS|ARGSORT": 10,
    "ROPE": 20,
    "MUL_MAT": 40,
    "MUL_MAT_(PREC|W4|HADAMARD).*": 8,
    "MUL_MAT_ID": 15,
    "FLASH_ATTN_EXT": 20,
    "ROPE_SET_ROWS|RMS_NORM_MUL_ROPE": 20,
    "RMS_NORM_MUL_ADD|ADD_RMS_NORM_MUL": 8,
    "MUL_MAT_ADD|MUL_MAT_FUSION|MUL_MAT_ID_FUSION": 30,
    "TOPK_MOE|MOE_REDUCE": 8,
}
MOST_MULTIPLICATIONS, MOST_ELEMENTS = 2e7, 3e5


def results(done):
    return [row for row in csv.DictReader(done.stdout.splitlines()) if row["op_params"] is not None]


def is_small(parameters):
    """Whether the simulator takes about a second at most."""
    sizes = {
        name: math.prod(abs(int(each)) for each in re.findall(r"\d+", value))
        for name, value in re.findall(r"(\w+)=(\[[-\d,]+\]|\d+\b)", parameters)
    }

    def product(names):
        return math.prod(sizes.get(name, 1) for name in names.split())

    if "hsk" in sizes:
        return product("hsk nh nr23 kv nb") <= MOST_MULTIPLICATIONS / 2
    if "k" in sizes:
        uses = max(product("n bs nr o n_used batch_dims"), product("n_mats"))
        return product("m k") * uses <= MOST_MULTIPLICATIONS and product("m n bs nr") <= MOST_ELEMENTS
    return product("ne ne_a ne_src nr nr23 n m be1 be2 n_embd n_tokens") <= MOST_ELEMENTS


@pytest.fixture(scope="module")
def cases(llama, preload):
    """The `support` mode leaves out the graphs, so they come from a run in which ggml declines every case."""
    declines = preload("int ggml_backend_supports_op(void* backend, void* op) { return 0; }")
    arguments = ["-b", "Tilewright0", "--output", "csv"]
    every = results(llama.run("test-backend-ops", "test", *arguments, check=False, LD_PRELOAD=declines))
    answers = results(llama.run("test-backend-ops", "support", *arguments))
    declined = {(row["op_name"], row["op_params"]) for row in answers if row["supported"] != "1"}
    return sorted({(row["op_name"], row["op_params"]) for row in every} - declined)


@pytest.mark.parametrize("ops", SAMPLE, ids=lambda ops: ops[:24])
def test_accepted_cases_agree_with_the_cpu(llama, cases, ops):
    own = [f"{op}({parameters})" for op, parameters in cases if re.fullmatch(ops, op) and is_small(parameters)]
    random.Random(int(os.environ.get("TW_GGML_SEED", "0"))).shuffle(own)
    chosen = own[: SAMPLE[ops] * int(os.environ.get("TW_GGML_CASES", "1"))]
    ran, wrong = 0, []
    for first in range(0, len(chosen), 100):
        names = ",".join(chosen[first : first + 100])
        done = llama.run("test-backend-ops", "test", "-b", "Tilewright0", "--output", "csv", "-o", names, check=False)
        accepted = [row for row in results(done) if row["supported"] == "1"]
        ran += len(accepted)
        wrong += [
            f"{row['op_name']}({row['op_params']}): {row['error_message']}" for row in accepted if row["error_message"]
        ]
        if done.returncode != 0:
            wrong += re.findall(r"^Tilewright: .*", done.stderr, re.MULTILINE) or [done.stderr[-1000:]]
    print(f"{ran} of {len(chosen)} cases were accepted")
    assert not wrong, "\n".join(line for line in wrong if "from the cache" not in line)
    assert ran >= len(chosen) / 8
