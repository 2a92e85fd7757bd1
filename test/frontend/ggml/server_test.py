"""llama-server, on a socket in a temporary folder."""

import contextlib
import http.client
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

PROMPTS = [[1, *range(10 + first, 10 + first + length)] for first, length in [(0, 3), (50, 41), (100, 17)]]
TOKENS = 6


def request(path, route, body=None):
    connection = http.client.HTTPConnection("localhost")
    with contextlib.closing(connection):
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(path))
        connection.request("POST" if body else "GET", route, body and json.dumps(body))
        return json.load(connection.getresponse())


@contextlib.contextmanager
def server(llama, folder, arguments, **variables):
    path, log = folder / "server.sock", folder / "server.log"
    path.unlink(missing_ok=True)
    command = [llama.folder / "llama-server", "--host", path, "--offline", "-v", *map(str, arguments)]
    with log.open("w") as file, subprocess.Popen(command, env=llama.environment(**variables), stderr=file) as process:
        try:
            while not path.exists() or "status" not in request(path, "/health"):
                assert process.poll() is None, log.read_text(errors="replace")[-3000:]
                time.sleep(0.2)
            yield path, log
        finally:
            process.kill()


def complete(path, prompt, count):
    """For each new token, its number and the log-probabilities of all."""
    # A lone byte of UTF-8 would be held back, so only whole tokens may be chosen.
    banned = [[token, False] for token in range(259)]
    body = {"prompt": prompt, "n_predict": count, "temperature": 0, "n_probs": 320, "logit_bias": banned}
    steps = request(path, "/completion", body)["completion_probabilities"]
    assert len(steps) == count
    return [(step["id"], {each["id"]: each["logprob"] for each in step["top_logprobs"]}) for step in steps]


@pytest.mark.parametrize("architecture, cache", [("llama", "--kv-unified"), ("qwen3moe", "--no-kv-unified")])
def test_requests_side_by_side_get_the_cpus_answers_with_no_stall(llama, model, tmp_path, architecture, cache):
    arguments = ["-np", 3, "-c", 1536, "-ub", 48, cache]
    quantised = model(architecture, "Q8_0")
    with server(llama, tmp_path, ["-m", quantised, *arguments]) as (path, log), ThreadPoolExecutor() as threads:
        at_start = log.read_text(errors="replace").count("kernels were compiled")
        answers = list(threads.map(lambda prompt: complete(path, prompt, TOKENS), PROMPTS))
        assert log.read_text(errors="replace").count("kernels were compiled") == at_start > 0
    # The CPU is given our tokens, since it may break a near tie otherwise.
    with server(llama, tmp_path, ["-m", llama.exact(quantised), *arguments], GGML_BACKEND_PATH=None) as (path, _):
        for prompt, answer in zip(PROMPTS, answers, strict=True):
            for done, (_, logarithms) in enumerate(answer):
                ((_, expected),) = complete(path, prompt + [token for token, _ in answer[:done]], 1)
                assert len(expected) == 320 and logarithms == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("cache", ["f16", "q8_0"])
def test_the_context_shifts(llama, model, tmp_path, cache):
    arguments = ["-m", model("llama", "BF16"), "-np", 1, "-c", 256, "-ub", 64, "--context-shift", "-ctk", cache]
    arguments += ["-ctv", cache]
    prompt = [1, *range(4, 256)]
    with server(llama, tmp_path, arguments, GGML_BACKEND_PATH=None) as (path, _):
        expected = complete(path, prompt, TOKENS)
    with server(llama, tmp_path, arguments, TW_DEVICE="sim:unchecked") as (path, log):
        answer = complete(path, prompt, TOKENS)
        assert "applying K-shift" in log.read_text(errors="replace")
    for (token, logarithms), (expected_token, expected_logarithms) in zip(answer, expected, strict=True):
        assert token == expected_token
        assert logarithms[token] == pytest.approx(expected_logarithms[token], abs=0.03)
