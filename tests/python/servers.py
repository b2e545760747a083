"""Starts `offramp serve` on a free port of the loopback interface, and talks to it."""

import contextlib
import os
import subprocess
import sys
import time

import httpx
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype


@contextlib.contextmanager
def serving(*arguments, **environment):
    """Gives the process, with its `address` as HOST:PORT."""
    command = [sys.executable, "-m", "offramp", "serve", "-d", "cpu", "--port", "0", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **environment}
    ) as process:
        try:
            process.address = process.stdout.readline().strip().removeprefix("Listening on http://")
            assert process.address.startswith("127.0.0.1:")
            yield process
        finally:
            process.kill()


def triton_input(name, array, binary=True):
    array = np.asarray(array)
    entry = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return entry.set_data_from_numpy(array, binary)


def post(server, model, **request):
    url = f"http://{server.address}/v2/models/{model}/infer"
    return httpx.post(url, trust_env=False, **{"timeout": 30, **request})


def one_input(data, datatype="FP32", shape=(2, 3), name="x", **more):
    return {"inputs": [{"name": name, "datatype": datatype, "shape": shape, "data": data, **more}]}


def trips(count):
    return one_input([count], "INT64", (), "trips")


def metric(server, name):
    text = httpx.get(f"http://{server.address}/metrics", trust_env=False).text
    return next((float(it.split()[-1]) for it in text.splitlines() if it.startswith(name)), 0)


def wait_for_queue(server, model, length):
    deadline = time.monotonic() + 30
    while metric(server, f'offramp_queued_requests{{model="{model}"}}') != length:
        assert time.monotonic() < deadline
        time.sleep(0.02)
