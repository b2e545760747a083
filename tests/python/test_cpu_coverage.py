"""The ops that do a model's real work reach the CPU's kernels, and never the reference."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import assert_close, load, noise, one_node, run_onnxruntime

import offramp


def steps_of(model, feeds):
    """Also compares with the reference."""
    loaded = load(model)
    assert not loaded.explain().refusals
    expected = load(model, "reference").run(feeds)
    for name, found in loaded.run(feeds).items():
        assert_close(found, expected[name])
    return [step.kernel for step in loaded.profile(feeds, runs=1).steps]


def whole_numbers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, 4, shape).astype(dtype)


FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16]
PRODUCTS = [
    *(("MatMul", (2, 5, 9), (9, 7), dtype) for dtype in [*FLOATS, np.float64, np.int32, np.int64]),
    *(("Gemm", (5, 9), (9, 7), dtype) for dtype in [*FLOATS, np.float64]),
    *(("Conv", (1, 4, 6, 6), (5, 4, 3, 3), dtype) for dtype in [*FLOATS, np.float64]),
    *(("ConvTranspose", (1, 4, 6, 6), (4, 5, 2, 2), dtype) for dtype in FLOATS),
    *(("MatMulInteger", (2, 5, 9), shape, np.uint8) for shape in [(9, 7), (2, 9, 7)]),
    ("ConvInteger", (1, 4, 6, 6), (5, 4, 3, 3), np.uint8),
]


@pytest.mark.parametrize("fed", [1, 2])
@pytest.mark.parametrize(("op", "left", "right", "dtype"), PRODUCTS)
def test_products_of_stored_and_computed_weights(op, left, right, dtype, fed):
    operands = [whole_numbers(left, dtype), whole_numbers(right, dtype, seed=1)]
    steps = steps_of(*one_node(op, operands, opset=22, fed=fed, open_sizes=op == "Gemm"))
    assert any(step.startswith(("matmul", "conv")) for step in steps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_attention(dtype):
    keys = whole_numbers((1, 2, 5, 8), dtype)
    operands = [keys * 0, keys, np.ones_like(keys)]
    assert "attention" in steps_of(*one_node("Attention", operands, opset=23, fed=3))


def recurrent_layer(op, gates):
    operands = [noise(7, 2, 5), noise(2, gates * 3, 5, seed=1), noise(2, gates * 3, 3, seed=2)]
    return one_node(op, operands, outputs=2, hidden_size=3, direction="bidirectional")


LAYERS = [("RNN", 1), ("GRU", 3), ("LSTM", 4)]


@pytest.mark.parametrize(("op", "gates"), LAYERS)
def test_a_recurrent_layer_is_one_step(op, gates):
    assert steps_of(*recurrent_layer(op, gates)) == ["recurrent"]


@pytest.mark.parametrize(("op", "gates"), LAYERS)
def test_a_recurrent_layer_is_written_whole(tmp_path, op, gates):
    model, feeds = recurrent_layer(op, gates)
    offramp.optimize(model.SerializeToString(), tmp_path / "m.onnx")
    written = onnx.load(tmp_path / "m.onnx")
    assert op in [node.op_type for node in written.graph.node]
    for found, expected in zip(
        *(run_onnxruntime(it, feeds) for it in (written, model)), strict=True
    ):
        assert_close(found, expected)
