"""16-bit models compute in float32, inside their ops and between them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import load, noise, one_node, parse
from small_models import needs_test_device

import offramp

HALF = np.float16
SETTINGS = [{"device": "reference"}, {"device": "cpu"}, {"optimize": False}, {"precision": "fp16"}]


def assert_rounds(found, exact, dtype=HALF):
    """As near as one rounding of the largest result leaves it."""
    assert found.dtype == dtype
    step = float(ml_dtypes.finfo(dtype).eps) * np.abs(exact).max()
    np.testing.assert_allclose(found.astype(np.float64), exact, rtol=0, atol=step)


def large(*shape, seed=0):
    return 300 * noise(*shape, seed=seed)


LEVEL = 1000 + noise(2, 3, 4, 4) / 2
TALL = np.abs(large(2, 8)).clip(200, 600) * 100
# Each overflows float16 on the way, or loses its digits there, though its result is in range.
OPS = {
    "BatchNormalization": ([LEVEL, noise(3), noise(3), np.full(3, 1000), np.full(3, 0.3)], {}),
    "Einsum": ([large(4, 4), large(4, 4, seed=1), noise(4, 4) / 1000], {"equation": "ij,jk,kl"}),
    "Gemm": ([large(2, 64), large(64, 3)], {"alpha": 1e-3}),
    "GroupNormalization": ([LEVEL, np.ones(3), np.zeros(3)], {"num_groups": 1, "opset": 21}),
    "LRN": ([large(1, 5, 2, 2)], {"size": 3}),
    "LpNormalization": ([large(2, 64)], {}),
    "Mean": ([TALL, TALL[::-1], TALL], {}),
    "MeanVarianceNormalization": ([large(2, 3, 4, 4)], {}),
    "ReduceL2": ([large(2, 64)], {}),
    "Sum": ([TALL, TALL, -TALL], {}),
    "SkipLayerNormalization": (
        [TALL[None], TALL[None, ::-1], np.ones(8)],
        {"domain": "com.microsoft", "opset": 1},
    ),
}


def check_op(op, dtype, **options):
    inputs, attributes = OPS[op]
    inputs = [np.asarray(value).astype(dtype) for value in inputs]
    model, feeds = one_node(op, [value.astype(np.float64) for value in inputs], **attributes)
    exact = load(model, "reference").run(feeds)["y0"]
    model, feeds = one_node(op, inputs, **attributes)
    assert_rounds(load(model, **options).run(feeds)["y0"], exact, dtype)


@pytest.mark.parametrize("dtype", [HALF, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op", OPS)
def test_an_op_computes_in_float32(op, dtype):
    check_op(op, dtype)


@needs_test_device
@pytest.mark.parametrize("op", OPS)
def test_an_op_does_so_on_a_device_that_keeps_halves(op):
    check_op(op, HALF, device="test", precision="fp16")


BETWEEN = {
    "ops": "s = Mul(x, x)\n y = Sqrt(s)",
    "views": """s = Mul(x, x)
        t = Transpose(s)
        joined = Concat <axis = 0> (t, x)
        picked = Gather(joined, first)
        y = Sqrt(picked)""",
    "branches": """s = Mul(x, x)
        t = If(flag) <
            then_branch = a () => (float16[n] u) { u = Add(s, s) },
            else_branch = b () => (float16[n] v) { v = Neg(s) }>
        half = Sub(t, s)
        y = Sqrt(half)""",
    "trips": """s = Loop(two, flag, x) <body = b (int64 i, bool c, float16[n] t)
            => (bool d, float16[n] u) {
            d = Identity(c)
            u = Mul(t, t)
        }>
        root = Sqrt(s)
        y = Sqrt(root)""",
    "constants": """s = Mul(stored, stored)
        y = Div(s, x)""",
}


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("between", BETWEEN)
def test_values_stay_in_float32_between(between, settings):
    x = HALF([300, 1000, 7])
    model = parse(f"""g (float16[n] x, bool flag) => (float16[n] y)
        <int64 two = {{2}}, int64[3] first = {{0, 1, 2}}> {{ {BETWEEN[between]} }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, "stored"))
    assert_rounds(load(model, **settings).run({"x": x, "flag": True})["y"], x.astype(np.float64))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_cast_in_the_model_still_rounds(settings):
    model = parse("""g (float[2] x) => (float[2] y) {
        narrow = Cast <to = 10> (x)
        same = Abs(narrow)
        y = Cast <to = 1> (same)
    }""")
    found = load(model, **settings).run({"x": np.float32([1e5, 1.0001])})["y"]
    np.testing.assert_array_equal(found, [np.inf, 1])


def test_a_half_product_runs_on_the_cpus_kernels():
    model, _ = one_node("MatMul", [noise(4, 8, dtype=HALF), noise(8, 5, dtype=HALF)])
    assert not any(part.reference for part in load(model).explain().partitions)


def test_optimize_keeps_weights_in_16_bits(tmp_path):
    model, _ = one_node("MatMul", [noise(4, 8, dtype=HALF), noise(8, 5, dtype=HALF)])
    offramp.optimize(model.SerializeToString(), tmp_path / "out.onnx")
    (weights,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert weights.data_type == onnx.TensorProto.FLOAT16
