"""Channels-last ONNX, as tf2onnx writes it: a Transpose on each side of every convolution."""

import numpy as np
import onnx
import onnx.parser
import pytest
from small_models import assert_agrees

import offramp

FIRST = "Transpose<perm = [0, 3, 1, 2]>"
LAST = "Transpose<perm = [0, 2, 3, 1]>"
WEIGHTS = {"w": (4, 4, 1, 1), "row": (4,), "plane": (6, 1), "matrix": (4, 4)}


def model_of(body, batch="n"):
    """The body goes from `x`, and from `a`, its convolution, to `y`."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[{batch}, 6, 6, 4] x) => (float[?, ?, ?, ?] y)
        <int64[2] space = {{1, 2}}, int64[1] last = {{3}}, int64[1] zero = {{0}},
         int64[1] four = {{4}}, int64[8] margins = {{0, 1, 0, 0, 0, 0, 2, 0}},
         int64[3] rows = {{0, -1, 4}}, int64[4] pixel = {{-1, 1, 1, 4}},
         int64[4] line = {{0, 1, -1, 4}}, float step = {{0.05}}> {{
            x1 = {FIRST}(x)  x2 = Conv(x1, w)  a = {LAST}(x2)
            {body}
        }}""")
    for name, shape in WEIGHTS.items():
        values = np.random.default_rng(shape).standard_normal(shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model.SerializeToString()


def ops_of(model, folder, **settings):
    offramp.optimize(model, folder / "model.onnx", **settings)
    return [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]


def assert_unchanged_in_meaning(model, batch):
    feeds = {"x": np.random.default_rng(0).standard_normal((batch, 6, 6, 4)).astype(np.float32)}
    found = offramp.load(model, ["cpu"]).run(feeds)["y"]
    assert_agrees(found, offramp.load(model, ["reference"], optimize=False).run(feeds)["y"])


BETWEEN = {
    "bias and activation": "t = Add(a, row)  b = Relu(t)",
    "operand of rank 2": "b = Mul(a, plane)",
    "residual of the input": "t = Relu(x)  u = Add(t, a)  b = Mul(u, a)",
    "pad": "b = Pad(a, margins)",
    "concat and slice": "t = Neg(a)  u = Concat<axis = 3>(t, a)  b = Slice(u, zero, four, last)",
    "select": "t = Less(a, row)  b = Where(t, a, plane)",
    "softmax": "b = Softmax(a)",
    "mean over channels": "t = ReduceMean(a, last)  b = Sub(a, t)",
    "squeeze and excitation": """t = ReduceMean<keepdims = 0>(a, space)  u = MatMul(t, matrix)
        v = Sigmoid(u)  s = Reshape(v, pixel)  b = Mul(a, s)""",
    "rows in between": "t = Reshape(a, rows)  u = Tanh(t)  b = Reshape(u, line)",
    "quantised": "t = QuantizeLinear(a, step)  u = DequantizeLinear(t, step)  b = Neg(u)",
}


@pytest.mark.parametrize("batch", [1, "n"])
@pytest.mark.parametrize("name", BETWEEN)
def test_no_transpose_is_left_between_convolutions(name, batch, tmp_path):
    model = model_of(f"{BETWEEN[name]}  b1 = {FIRST}(b)  b2 = Conv(b1, w)  y = {LAST}(b2)", batch)
    ops = ops_of(model, tmp_path)
    convolutions = [i for i, op in enumerate(ops) if op == "Conv"]
    assert ops.count("Transpose") == 2, ops
    assert "Transpose" not in ops[convolutions[0] : convolutions[-1]], ops
    assert_unchanged_in_meaning(model, 1 if batch == 1 else 2)


def test_a_last_convolution_meets_its_epilogue(tmp_path):
    model = model_of("t = Add(a, row)  y = Relu(t)")
    assert ops_of(model, tmp_path) == ["Transpose", "Conv", "Relu", "Transpose"]
    assert_unchanged_in_meaning(model, 2)


LEFT_ALONE = {
    "a transformer's residual stream": """t = Add(a, row)  n = LayerNormalization(t, row)
        m = MatMul(n, matrix)  u = Add(t, m)  y = LayerNormalization(u, row)""",
    "ConvNeXt's block": f"""n = LayerNormalization(a, row)  m = MatMul(n, matrix)  t = Add(m, row)
        u = Mul(t, row)  v = {FIRST}(u)  s = Add(v, x2)  y = Conv(s, w)""",
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_works_along_the_last_axis_is_left_alone(name, tmp_path):
    model = model_of(LEFT_ALONE[name])
    assert ops_of(model, tmp_path) == ops_of(model, tmp_path, disable=["sink_transposes"])


def test_a_depthwise_convolution_of_one_tap_joins_the_convolution_before_it(tmp_path):
    model = model_of(
        "s = Constant<value = float[4, 1, 1, 1] {1, -2, 3, 4}>()  y = Conv<group = 4>(x2, s, row)"
    )
    assert ops_of(model, tmp_path) == ["Transpose", "Conv"]
    assert_unchanged_in_meaning(model, 2)
