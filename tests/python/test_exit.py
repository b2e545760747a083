"""The process ends cleanly whatever its other threads are doing, and when it can start none."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from small_models import AFFINE, ENDLESS, parse

import offramp

PRODUCT = parse("""g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    y = MatMul(x, w)
}""")
PROGRAM = f"""
import itertools, sys, threading, time
import numpy as np
import offramp

AFFINE, ENDLESS, PRODUCT = {AFFINE!r}, {ENDLESS!r}, {PRODUCT!r}
X, FOREVER = {{"x": np.ones((2, 3), np.float32)}}, {{"trips": np.int64(2**62)}}

def dawdle(*values):
    for _ in itertools.count():
        time.sleep(0.001)

def with_op(infer, run):
    return offramp.load(AFFINE, "cpu", custom_ops=[offramp.CustomOp("Relu", infer, run)])

class SlowToGo:
    # Keeps the interpreter finalizing until the other threads have asked for the GIL.
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

def repeat():
    started.set()
    while True:
        eval(sys.argv[1])

affine, endless = offramp.load(AFFINE, "cpu"), offramp.load(ENDLESS, "cpu")
started = threading.Event()
threading.Thread(target=repeat, daemon=True).start()
started.wait()
time.sleep(0.2)
sys.modules["last"] = SlowToGo()
print("done", end="")
sys.exit(7)
"""


@pytest.mark.parametrize(
    "call",
    [
        "affine.run(X)",
        "endless.run(FOREVER)",
        "endless.run(FOREVER, should_stop=dawdle)",
        "endless.profile(FOREVER)",
        "offramp.load(AFFINE, 'cpu')",
        "offramp.verify(AFFINE, X, devices='cpu')",
        "with_op(dawdle, dawdle)",
        "with_op(lambda x: [x], dawdle).run(X)",
        "offramp.quantize(PRODUCT, 'q.onnx', map(dawdle, [0]), devices='cpu')",
        "affine.submit(X).exception()",
    ],
)
def test_python_exits_while_a_daemon_thread_is_in_a_call(call, tmp_path):
    command = [sys.executable, "-c", PROGRAM, call]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, check=False, cwd=tmp_path
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "done", "")


def refuse_to_start(thread):
    raise RuntimeError("can't start new thread")


def test_submit_without_a_thread_fails_and_later_recovers(monkeypatch):
    model, x = offramp.load(AFFINE, "cpu"), {"x": np.ones((1, 3), np.float32)}
    out = np.zeros((1, 3), np.float32)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse_to_start)
        for _ in range(300):
            with pytest.raises(offramp.DeviceError, match="cannot start a thread"):
                model.submit(x, out={"y": out}).result(0)
    assert model.submit(x).result(60)["y"].tolist() == [[3, 3, 3]]
    assert not out.any()


def test_submit_makes_do_with_the_thread_that_it_has(monkeypatch):
    model, x = offramp.load(AFFINE, "cpu"), {"x": np.ones((1, 3), np.float32)}
    model.submit(x).result(60)
    monkeypatch.setattr(threading.Thread, "start", refuse_to_start)
    futures = [model.submit(x) for _ in range(300)]
    assert all(it.result(60)["y"].tolist() == [[3, 3, 3]] for it in futures)
