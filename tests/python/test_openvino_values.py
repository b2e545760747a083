"""Values and patterns that OpenVINO, left alone, gets wrong, against the reference evaluators."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from small_models import parse, skip_unless_available

import offramp

NAN, INF = np.nan, np.inf
EDGES = np.float32([NAN, INF, -INF, 3e38, -3e38, 7e4, 88.5, -200, -2, 0.5, 0, -0.0, 7, 1e-40])
SCALARS = {"zero": 0, "half": 0.5, "minus_half": -0.5, "six": 6, "lowest": -INF, "step": 0.05}


@pytest.fixture(autouse=True)
def needs_openvino(monkeypatch):
    skip_unless_available("openvino")
    monkeypatch.setenv("OFFRAMP_CACHE_DIR", "")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model_of(lines, inputs, weights, opset=21):
    """`lines` are nodes in ONNX's text, between semicolons. The output is `y`."""
    model = onnx.load_from_string(parse("g () => () {" + lines.replace(";", "\n") + "}", opset))
    for name, array in inputs.items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, dtype, array.shape))
    for name, array in ({k: np.float32(v) for k, v in SCALARS.items()} | weights).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    model.graph.output.add(name="y")
    return model.SerializeToString()


def check(lines, inputs, opset=21, **weights):
    file = model_of(lines, inputs, weights, opset)
    expected = offramp.load(file, devices=["reference"]).run(inputs)["y"]
    found = offramp.load(file, devices=["openvino"], fallback="forbid", threads=1).run(inputs)["y"]
    np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "lines",
    [
        *[
            f"y = {op}(t)"
            for op in (
                *("Relu", "Celu", "Elu", "Selu", "Gelu", "HardSigmoid", "HardSwish", "Mish"),
                *("ThresholdedRelu", "Exp", "Log", "Sigmoid", "Tanh", "Softplus", "Sign"),
                *("LeakyRelu<alpha = 0.0>", "Cast<to = 9>"),
                *("HardSigmoid<alpha = 0.25, beta = 0.0>", "HardSigmoid<alpha = 0.0>"),
                *("Selu<alpha = 0.0>", "Selu<gamma = 0.0>"),
            )
        ],
        "y = Clip(t, zero, six)",
        "y = Clip(t, zero)",
        "u = Max(t, zero); y = Min(u, six)",
        "y = PRelu(t, zero)",
        "y = Pow(t, half)",
        "y = Pow(t, minus_half)",
        "u = Cast<to = 10>(t); v = Cast<to = 1>(u); y = IsInf(v)",
    ],
)
@pytest.mark.parametrize("first", ["t = Identity(x)", "t = Conv<group = 16>(x, ones)"])
def test_functions_at_the_edges_alone_and_fused(first, lines):
    x = np.broadcast_to(EDGES, (1, 16, 1, EDGES.size)).copy()
    if "Conv" in first:
        x[x == 0] = 1  # A sum loses the sign of zero.
    check(f"{first}; {lines}", {"x": x}, ones=np.ones((16, 1, 1, 1), np.float32))


@pytest.mark.parametrize("op", ["Min", "Max", "Div", "Mul", "Pow", "Less", "LessOrEqual", "Equal"])
def test_pairs_at_the_edges(op):
    a, b = np.meshgrid(EDGES, EDGES)
    check(f"y = {op}(a, b)", {"a": a, "b": b})


@pytest.mark.parametrize("last", ["Div(t, zero)", "Mul(t, lowest)"])
def test_an_infinite_factor_is_not_folded_into_weights(last):
    check(f"t = Conv(x, w); y = {last}", {"x": normal(1, 16, 2, 3)}, w=normal(16, 16, 1, 1))


def salted(value, *shape):
    """With `value` here and there, and all over one row and one plane."""
    x = normal(*shape)
    x.flat[::37] = x[0, 1, 2] = x[1, 3] = value
    return x


@pytest.mark.parametrize(
    "node",
    [
        *[f"{op}(x, {axes})" for op in ("ReduceMax", "ReduceMin") for axes in ("second", "last")],
        *[
            f"{op}<axis = {axis}>(x)"
            for op in ("Softmax", "LogSoftmax", "ArgMax", "ArgMin")
            for axis in (1, 3)
        ],
        "ArgMax<axis = 3, select_last_index = 1>(x)",
        "ReduceLogSumExp(x, last)",
        "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x)",
        "MaxPool<kernel_shape = [2, 2], pads = [2, 0, 0, 3]>(x)",
        'Resize<mode = "linear">(x, , twice)',
        'Resize<mode = "linear", coordinate_transformation_mode = "asymmetric">(x, , twice)',
        'Resize<mode = "cubic", coordinate_transformation_mode = "asymmetric">(x, , twice)',
    ],
)
@pytest.mark.parametrize("value", [NAN, INF, -INF])
def test_rows_and_windows_that_are_not_finite(node, value):
    lists = {"second": np.int64([1]), "last": np.int64([3]), "twice": np.float32([1, 1, 2, 2])}
    check(f"y = {node}", {"x": salted(value, 2, 16, 6, 20)}, **lists)


@pytest.mark.parametrize("spoiled", ["q", "k", "v", "mask"])
def test_attention_passes_nan_on_in_masked_rows_too(spoiled):
    inputs = {name: normal(2, 4, 16, 16) for name in ("q", "k", "v", "mask")}
    inputs["mask"][:, :, 2] = -INF
    inputs[spoiled][0, 1, 2, 5] = NAN
    check("y = Attention(q, k, v, mask)", inputs, opset=23)


@pytest.mark.parametrize(
    "lines",
    [
        "n = IsNaN(p); u = Where(n, zero, p); o = MatMul(u, v)",
        "a = MatMul(p, v); gate = Sigmoid(q); o = Mul(a, gate)",
        "u = Mul(p, half); a = MatMul(u, v); gate = Sigmoid(q); o = Mul(a, gate)",
    ],
)
@pytest.mark.parametrize("keys", [1, 4])
def test_attention_whose_result_is_changed_and_read_twice(lines, keys):
    inputs = {"q": normal(2, 3, 4, 8), "k": normal(2, 3, 8, keys), "v": normal(2, 3, keys, 8)}
    first = "s = MatMul(q, k); t = Add(s, mask); p = Softmax(t)"
    last = "b = MatMul(o, w); c = MatMul(o, w2); y = Concat<axis = 3>(b, c)"
    inputs["mask"] = normal(4, keys)
    check(f"{first}; {lines}; {last}", inputs, w=normal(8, 4), w2=normal(8, 5))


@pytest.mark.parametrize(
    "op", ["LayerNormalization<", "InstanceNormalization<", "GroupNormalization<num_groups = 2,"]
)
def test_the_norm_of_a_constant_row_is_its_bias(op):
    x = np.full((2, 96, 96), 10.1, np.float32)
    check(f"y = {op} epsilon = 1e-12>(x, scale, scale)", {"x": x}, scale=normal(96))


@pytest.mark.parametrize(
    "node",
    [
        "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(d)",
        "AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1,"
        " count_include_pad = 1>(d)",
        "MaxPool<kernel_shape = [2, 2], pads = [2, 2, 2, 2]>(d)",
        "Clip(d, low, high)",
        "HardSigmoid<beta = 0.0>(d)",
    ],
)
@pytest.mark.parametrize("origin", [np.uint8(128), np.int8(-20)])
def test_ops_on_dequantised_values(node, origin):
    lines = "q = QuantizeLinear(x, step, origin); d = DequantizeLinear(q, step, origin)"
    bounds = {"low": np.float32(-2), "high": np.float32(0.3)}
    check(f"{lines}; y = {node}", {"x": normal(1, 4, 6, 6)}, origin=origin, **bounds)


@pytest.mark.parametrize(
    "lines",
    [
        "u = Concat<axis = 3>(d, d); y = Conv(u, w)",
        "u = Concat<axis = 3>(d, x); y = Conv(u, w)",
        "y = Conv<pads = [0, 1, 2, 4]>(d, w)",
        "u = ReduceMin(d, second); v = QuantizeLinear(u, step, origin);"
        " y = DequantizeLinear(v, step, origin)",
    ],
)
def test_layers_that_follow_a_dequantisation_at_a_distance(lines):
    first = "q = QuantizeLinear(x, step, origin); d = DequantizeLinear(q, step, origin)"
    stored = (normal(4, 4, 3, 3) * 15).astype(np.int8)
    weights = {"origin": np.int8(0), "stored": stored, "second": np.int64([1])}
    lines = f"{first}; w = DequantizeLinear(stored, step); {lines}"
    check(lines, {"x": normal(1, 4, 6, 6)}, **weights)


def test_a_dilated_average_that_meets_no_data():
    node = "AveragePool<kernel_shape = [2, 2], dilations = [1, 2], pads = [1, 1, 1, 1]>(x)"
    check(f"y = {node}", {"x": normal(1, 3, 4, 1)})


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("y = Mod<fmod = 1>(x, six)", "remainders of floats"),
        ('y = ScatterElements<reduction = "max">(x, at, x)', "do not pass NaN on"),
        ("y = QuantizeLinear(x, minus_half)", "positive scales"),
    ],
)
def test_what_cannot_be_spelled_is_declined(lines, reason):
    file = model_of(lines, {"x": normal(3)}, {"at": np.int64([0, 0, 2])})
    with pytest.raises(offramp.UnsupportedError, match=reason):
        offramp.load(file, devices=["openvino"], fallback="forbid")


WIDE_PADS = """
from test_openvino_values import check, normal
check("y = Conv<pads = [0, 1, 2, 4]>(x, w)", {"x": normal(1, 1, 9, 16)}, w=normal(1, 1, 3, 3))
lines = "y = Conv<strides = [2, 1, 1], pads = [0, 2, 1, 2, 0, 1]>(x, w)"
check(lines, {"x": normal(2, 16, 4, 6, 6)}, w=normal(4, 16, 2, 2, 2) / 8)
"""


@pytest.mark.parametrize("instructions", ["ALL", "AVX"])
def test_convolutions_with_windows_wholly_in_the_padding(instructions):
    """Which of its kernels OpenVINO picks depends on the processor, and not all go wrong."""
    code = f"import sys; sys.path.append({str(Path(__file__).parent)!r})" + WIDE_PADS
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
