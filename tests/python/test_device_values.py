"""Values that stay on a device across If and Loop, shown by counting on the test device."""

from collections import Counter

import numpy as np
import pytest
from onnx_models import assert_close, load, noise, parse, run_onnxruntime

DOUBLING = """g (int64 n, float[4] x, float[4] w) => (float[4] y, float[?, 4] rows) {
    start = Tanh(x)
    last, all = Loop(n, "", start)
    <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t, float[4] u) {
        d = Identity(c)
        t = Mul(s, w)
        u = Sin(s)
    }>
    y = Neg(last)
    rows = Abs(all)
}"""


@pytest.fixture
def count(tmp_path):
    """Runs a model as ONNX Runtime does, and returns what the device's stream was asked to do."""
    journal = tmp_path / "journal"

    def run(text, refuse="0", **feeds):
        model = parse(text)
        loaded = load(model, "test", options={"test.journal": str(journal), "test.refuse": refuse})
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        loaded.run(feeds)
        before = len(journal.read_text())
        assert_close(list(loaded.run(feeds).values()), run_onnxruntime(model, feeds))
        return Counter(journal.read_text()[before:].split())

    return run


@pytest.mark.parametrize("trips", [1, 3, 200])
def test_a_counted_loop_transfers_and_waits_only_at_the_ends_of_the_run(count, trips):
    done = count(DOUBLING, n=np.int64(trips), x=noise(4), w=np.float32([1, -1, 0.5, 1.01]))
    assert (done["upload"], done["download"], done["wait"]) == (2, 2, 1)
    assert done["copy"] == trips


def test_a_long_loop_bounds_what_it_has_queued(count):
    done = count(DOUBLING, n=np.int64(1000), x=noise(4), w=np.ones(4, np.float32))
    assert (done["upload"], done["download"], done["wait"]) == (2, 2, 4)


def test_a_loop_downloads_only_its_condition(count):
    text = """g (float[4] x) => (float[4] y) <bool go = {1}, float limit = {100}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t) {
            t = Add(s, s)
            most = ReduceMax <keepdims = 0> (t)
            d = Less(most, limit)
        }>
    }"""
    done = count(text, x=np.float32([1, 2, 3, 4]))
    assert (done["upload"], done["download"]) == (1, 5 + 1)


@pytest.mark.parametrize("taken", [True, False])
def test_a_branch_takes_and_gives_values_on_the_device(count, taken):
    text = """g (bool c, float[4] x) => (float[4] y) {
        a = Tanh(x)
        z = If(c) <then_branch = p () => (float[4] t) { t = Exp(a) },
                   else_branch = q () => (float[4] e) { e = Identity(a) }>
        y = Neg(z)
    }"""
    assert count(text, c=taken, x=noise(4)) == {"upload": 1, "download": 1, "wait": 1}


def test_nested_loops_share_the_stream(count):
    text = """g (int64 n, float[4] x) => (float[4] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t) {
            d = Identity(c)
            r = Cos(s)
            t = Loop(n, "", r) <body = e (int64 j, bool f, float[4] u) => (bool h, float[4] v) {
                h = Identity(f)
                v = Sin(u)
            }>
        }>
    }"""
    assert count(text, n=np.int64(5), x=noise(4)) == {"upload": 1, "download": 1, "wait": 1}


@pytest.mark.parametrize("refuse", ["Mul", "Sin", "Tanh", "Neg,Abs", "Mul,Sin"])
def test_a_loop_is_right_wherever_its_parts_run(count, refuse):
    done = count(DOUBLING, refuse, n=np.int64(6), x=noise(4), w=noise(4, seed=1))
    assert done["upload"] > 0


def test_carried_values_may_trade_places(count):
    text = """g (int64 n, float[4] x, float[4] y) => (float[4] p, float[4] q) {
        p, q = Loop(n, "", x, y)
        <body = b (int64 i, bool c, float[4] s, float[4] t) => (bool d, float[4] u, float[4] v) {
            d = Identity(c)
            u = Identity(t)
            v = Add(s, t)
        }>
    }"""
    done = count(text, n=np.int64(9), x=noise(4), y=noise(4, seed=1))
    assert (done["upload"], done["download"], done["wait"]) == (2, 2, 1)


def test_explain_lists_no_transfer_inside_the_loop():
    transfers = load(parse(DOUBLING), "test").explain().transfers
    assert sorted(it.destination for it in transfers) == ["host", "host", "test", "test"]
