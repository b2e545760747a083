"""Inputs that depart from what a file declares, and sizes that ONNX Runtime is lenient about."""

import numpy as np
import onnx
import pytest
from onnx_models import DEVICES, assert_close, load, noise, parse, run_onnxruntime

import offramp

CROSS = """g (float[batch, length, 4] q, float[batch, length, 4] memory) => (float[] y) {
    t = Transpose <perm = [0, 2, 1]> (memory)
    y = MatMul(q, t)
}"""


@pytest.fixture(params=DEVICES)
def agrees(request):
    """Gives one loaded model each of the feeds in turn."""

    def check(text, *all_feeds):
        model = parse(text)
        loaded = load(model, request.param)
        for feeds in all_feeds:
            assert_close(list(loaded.run(feeds).values()), run_onnxruntime(model, feeds))

    return check


def test_axes_of_one_name_may_differ(agrees):
    sizes = [(1, 3, 1, 3), (1, 1, 1, 5), (2, 4, 2, 4), (1, 2, 3, 2), (2, 2, 2, 7)]
    agrees(CROSS, *({"q": noise(a, b, 4), "memory": noise(c, d, 4)} for a, b, c, d in sizes))


def test_pinned_axes_of_one_name_may_differ():
    model = load(parse(CROSS), shapes={"q": (1, 2, 4), "memory": (1, 5, 4)})
    assert model.outputs[0].shape == (1, 2, 5)


def test_only_a_departure_compiles_again_and_only_once(tmp_path):
    journal = tmp_path / "journal"
    model = load(parse(CROSS), "test", options={"test.journal": str(journal)})
    compilations = []
    for length in [3, 3, 5, 6, 3]:
        model.run({"q": noise(1, 3, 4), "memory": noise(1, length, 4)})
        compilations.append(journal.read_text().count("compile"))
    assert compilations == [1, 1, 2, 2, 2]


def test_axes_that_cannot_differ_are_named():
    with pytest.raises(offramp.InputError, match=r"batch is 2 in input 'q'.*MatMul"):
        load(parse(CROSS)).run({"q": noise(2, 3, 4), "memory": noise(3, 3, 4)})


@pytest.mark.parametrize("width", [64, 3000], ids=["kept in memory", "kept in a copy"])
def test_a_departure_does_not_need_the_file(tmp_path, width):
    model = parse(f"""g (float[n, {width}] a, float[n, {width}] b) => (float[] p, float[] q) {{
        p = MatMul(a, w)
        q = MatMul(b, w)
    }}""")
    weights = noise(width, width)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path)
    loaded = offramp.load(path, devices=["cpu"])
    path.write_bytes(b"gone")
    a, b = noise(1, width), noise(2, width)
    assert_close(list(loaded.run({"a": a, "b": b}).values()), [a @ weights, b @ weights])


def test_a_branch_that_is_not_taken_may_get_dummies(agrees):
    text = """g (float[batch, n, 4] x, float[batch, past, 4] cache, bool[1] use) => (float[] y) {
        y = If(use) <then_branch = a () => (float[] p) { p = Concat <axis = 1> (cache, x) },
                     else_branch = b () => (float[] q) { q = Identity(x) }>
    }"""
    agrees(
        text,
        {"x": noise(2, 3, 4), "cache": noise(1, 1, 4), "use": np.array([False])},
        {"x": noise(2, 1, 4), "cache": noise(2, 3, 4), "use": np.array([True])},
    )


def test_a_scalar_may_be_given_with_axes(agrees):
    text = "g (float[3] x, float s) => (float[] y) { y = Mul(x, s) }"
    scalars = [np.array(2, np.float32), noise(1), noise(1, 1), noise(3), noise(2, 1)]
    agrees(text, *({"x": noise(3), "s": s} for s in scalars))


@pytest.mark.parametrize("height", ["h", "2"])
@pytest.mark.parametrize(
    "pool", ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1,"]
)
def test_a_pool_may_be_taller_than_its_input(agrees, pool, height):
    text = f"""g (float[1, 4, {height}, w] x) => (float[] y) {{
        y = {pool} kernel_shape = [3, 2], strides = [3, 2]> (x)
    }}"""
    heights = [2] if height == "2" else [2, 7, 1, 3]
    agrees(text, *({"x": noise(1, 4, h, 10)} for h in heights))


def test_concat_skips_empty_parts(agrees):
    text = "g (float[?, ?] a, float[?, ?] b) => (float[] y) { y = Concat <axis = 0> (a, b) }"
    pairs = [((0, 0), (2, 4)), ((2, 4), (0, 7)), ((1, 3), (2, 3))]
    agrees(text, *({"a": noise(*a), "b": noise(*b)} for a, b in pairs))
    with pytest.raises(offramp.InputError, match="Concat"):
        load(parse(text)).run({"a": noise(3, 2), "b": noise(2, 3)})


def test_a_sequence_joins_without_its_empty_parts(agrees):
    text = """g (float[?, ?] a, float[?, ?] b) => (float[] y) {
        s = SequenceConstruct(a, b)
        y = ConcatFromSequence <axis = 0> (s)
    }"""
    agrees(text, {"a": noise(0, 0), "b": noise(2, 4)})


@pytest.mark.parametrize(
    "rows",
    [
        "is = Equal(n, zero) rows = Where(is, zero, open)",
        "is = Equal(n, one) rows = Where(is, open, twice)",
        "least = Min(n, one) rows = Neg(least)",
    ],
)
def test_a_computed_minus_one_is_inferred(agrees, rows):
    text = f"""g (float[n, 6] x) => (float[] y)
    <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] open = {{-1}}, int64[1] three = {{3}}> {{
        n = Shape <end = 1> (x)
        twice = Add(n, n)
        {rows}
        target = Concat <axis = 0> (rows, three)
        y = Reshape(x, target)
    }}"""
    agrees(text, {"x": noise(2, 6)}, {"x": noise(1, 6)})


def test_a_computed_zero_copies_the_axis(agrees):
    text = """g (float[n, 6] x) => (float[] y) <int64[1] zero = {0}, int64[1] two = {2},
                                               int64[1] open = {-1}> {
        n = Shape <end = 1> (x)
        is = Equal(n, two)
        rows = Where(is, zero, two)
        target = Concat <axis = 0> (rows, open)
        y = Reshape(x, target)
    }"""
    agrees(text, {"x": noise(2, 6)}, {"x": noise(3, 6)})
