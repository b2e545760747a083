"""Control flow, functions, and shapes that only a run reveals; each on one loaded model."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import DEVICES, assert_close, ints, load, make_model, noise, one_node, parse

import offramp


@pytest.fixture(params=DEVICES)
def runner(request):
    def prepare(model):
        loaded = load(parse(model) if isinstance(model, str) else model, request.param)
        return lambda **feeds: next(iter(loaded.run(feeds).values()))

    return prepare


def test_branches_of_different_rank(runner):
    run = runner("""g (float[n, m] x) => (float[] y) <int64[1] one = {1}> {
        width = Shape <start = 1> (x)
        narrow = Equal(width, one)
        z = If(narrow) <then_branch = a () => (float[] p) { p = Squeeze(x, one) },
                        else_branch = b () => (float[] q) { q = Identity(x) }>
        y = Transpose(z)
    }""")
    for x in [noise(3, 1), noise(3, 2), noise(5, 1), noise(2, 4)]:
        assert_close(run(x=x), x[:, 0] if x.shape[1] == 1 else x.T)


def test_an_invalid_branch_fails_only_when_taken(runner):
    run = runner("""g (bool c, float[2, 3] x) => (float[] y) {
        y = If(c) <then_branch = a () => (float[] p) { p = MatMul(x, x) },
                   else_branch = b () => (float[] q) { q = Neg(x) }>
    }""")
    with pytest.raises(offramp.Error, match="MatMul"):
        run(c=np.array(True), x=noise(2, 3))
    assert_close(run(c=np.array(False), x=noise(2, 3)), -noise(2, 3))


def test_a_carried_value_grows(runner):
    run = runner("""g (int64 n, float[1] x) => (float[] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) {
            d = Identity(c)
            t = Concat <axis = 0> (s, x)
        }>
    }""")
    for count in [3, 0, 7]:
        assert_close(run(n=np.int64(count), x=np.float32([2])), np.full(count + 1, 2, np.float32))


def test_a_loop_stops_on_its_condition(runner):
    run = runner("""g (float x) => (float[] steps) <bool go = {1}, float limit = {100}> {
        last, steps = Loop("", go, x)
        <body = b (int64 i, bool c, float s) => (bool d, float t, float u) {
            t = Add(s, s)
            u = Identity(s)
            d = Less(t, limit)
        }>
    }""")
    assert_close(run(x=np.float32(20)), np.float32([20, 40, 80]))
    assert_close(run(x=np.float32(70)), np.float32([70]))


def test_axes_and_targets_from_inputs(runner):
    run = runner("""g (float[a, b, c] x, int64[k] axes, int64[r] shape) => (float[] y) {
        s = ReduceSum <keepdims = 0> (x, axes)
        y = Reshape(s, shape)
    }""")
    x = noise(2, 3, 4)
    assert_close(run(x=x, axes=ints(0), shape=ints(-1)), x.sum(0).ravel())
    assert_close(run(x=x, axes=ints(1), shape=ints(0, 2, -1)), x.sum(1).reshape(2, 2, 2))
    assert_close(run(x=x, axes=ints(0, 1), shape=ints(2, 2)), x.sum((0, 1)).reshape(2, 2))


def test_sizes_that_depend_on_data(runner):
    run = runner("""g (float[n] x) => (float[] y) <float zero = {0}> {
        positive = Greater(x, zero)
        kept = Compress(x, positive)
        y = Softmax(kept)
    }""")
    assert_close(run(x=np.float32([1, -1, 1])), np.float32([0.5, 0.5]))
    assert_close(run(x=np.float32([-1])), np.float32([]))


def test_functions_pass_attributes_on(runner):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[n] x) => (float[n] y) { h = own.Twice <slope = 0.5> (x)  y = own.Leak(h) }
        <domain: "own", opset_import: ["own": 1]>
        Twice <slope> (a) => (c) {
            b = own.Leak <rate: float = @slope> (a)
            c = own.Leak <rate: float = @slope> (b)
        }
        <domain: "own", opset_import: ["": 18]>
        Leak <rate: float = 0.25> (a) => (b) { b = LeakyRelu <alpha: float = @rate> (a) }
    """)
    assert_close(runner(model)(x=np.float32([-16, 3])), np.float32([-1, 3]))


def test_nodes_may_come_in_any_order(runner):
    run = runner("g (float[2] x) => (float[2] y) { y = Neg(h)  h = Abs(x) }")
    assert_close(run(x=np.float32([1, -2])), np.float32([-1, -2]))


@pytest.mark.parametrize("indices", [ints(1, 5), np.int64([[0, 1], [1, 2]])])
def test_sparse_initializer(runner, indices):
    model = make_model([helper.make_node("Neg", ["w"], ["y"])], [], ["y"])
    values = numpy_helper.from_array(np.float32([3, 4]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    assert_close(runner(model)(), -np.float32([[0, 3, 0], [0, 0, 4]]))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", [np.zeros(20000, np.float32)], {"mean": 2.0, "scale": 0.5}, 2, 0.5),
        ("RandomUniform", [], {"shape": [20000], "low": 1.0, "high": 2.0}, 1.5, 12**-0.5),
        ("Bernoulli", [np.full(20000, 0.2, np.float32)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(np.float32([[8, 2]]))], {"sample_size": 20000}, 0.2, 0.4),
    ],
)
def test_random_ops(runner, op, inputs, attributes, mean, deviation):
    model, feeds = one_node(op, inputs, seed=1.0, **attributes)
    run = runner(model)
    first = run(**feeds)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.02)
    assert not np.array_equal(run(**feeds), first)
    np.testing.assert_array_equal(runner(model)(**feeds), first)


def test_a_loop_without_a_first_condition_stops_on_its_own(runner):
    run = runner("""g (float x) => (float y) <int64 n = {10}, float limit = {10}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float s) => (bool d, float t) {
            t = Add(s, s)
            d = Less(t, limit)
        }>
    }""")
    assert_close(run(x=np.float32(3)), np.float32(12))


def test_a_loops_counter_and_condition_have_the_declared_rank(runner):
    run = runner("""g (float[4, 3] x) => (float[] rows) <int64 n = {2}, bool go = {1}> {
        rows = Loop(n, go) <body = b (int64[1] i, bool[1] c) => (bool[1] d, float[] row) {
            d = Identity(c)
            picked = Gather(x, i)
            row = Compress <axis = 0> (picked, c)
        }>
    }""")
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    assert_close(run(x=x), x[:2, None])


@pytest.mark.parametrize("row", ["Squeeze(cut)", "Squeeze(cut, zero)"])
def test_a_loop_without_trips_keeps_its_declared_rows(runner, row):
    run = runner(f"""g (float[n, 6] x, bool[6] mask) => (float[] rows) <int64[1] zero = {{0}}> {{
        trips = Shape <end = 1> (x)
        rows = Loop(trips, "") <body = b (int64 i, bool c) => (bool d, float[4] row) {{
            d = Identity(c)
            start = Unsqueeze(i, zero)
            whole = Gather(x, start)
            cut = Compress <axis = 1> (whole, mask)
            row = {row}
        }}>
    }}""")
    assert run(x=np.zeros((0, 6), np.float32), mask=np.arange(6) < 4).shape == (0, 4)


def test_a_seeded_series_goes_on_when_its_graph_is_built_again(runner):
    run = runner("""g (float[4] x, float[1] scale) => (float[] y) {
        grown = Resize(x, "", scale)
        y = RandomUniformLike <seed = 3.0> (grown)
    }""")
    x = np.zeros(4, np.float32)
    firsts = [run(x=x, scale=np.float32([scale]))[0] for scale in range(1, 12)]
    assert firsts[0] == np.float32(np.random.RandomState(3).random_sample())
    assert len(set(firsts)) == len(firsts)


def test_the_last_of_two_initializers_counts(runner):
    run = runner("""g (float x) => (float y) <float w = {2}, float w = {5}> { y = Mul(x, w) }""")
    assert_close(run(x=np.float32(3)), np.float32(15))


def test_the_last_rows_of_as_many_are_the_whole():
    """T5 slices its position bias so, and its attention is found only if the size stays plain."""
    model = load(
        parse("""g (float[n, 2] x) => (float[] y) <int64[1] end = {9223372036854775807}> {
            rows = Shape <end = 1> (x)
            start = Neg(rows)
            y = Slice(x, start, end)
        }""")
    )
    assert model.outputs[0].shape == ("n", 2)
    for rows in [3, 0, 1]:
        x = noise(rows, 2)
        assert_close(model.run({"x": x})["y"], x)
