"""Weights of 4 bits in blocks, which ONNX Runtime must run too."""

import decoders
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import noise
from quantizable import relative_error

import offramp


def quantized(model, folder, *samples, **options):
    onnx.save(model, folder / "float.onnx")
    path = folder / "blocks.onnx"
    report = offramp.quantize(
        folder / "float.onnx", path, *samples, weight_bits=4, devices="cpu", **options
    )
    return path, report


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def product(weights, bias, transposed):
    depth = weights.shape[int(transposed)]
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        product (float[rows, {depth}] x) => (float[rows, {len(bias)}] y) {{
            y = Gemm<transB = {int(transposed)}>(x, w, b)
        }}""")
    constants = {"w": weights, "b": bias}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(constants[n], n) for n in "wb")
    return model


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("depth", [7, 64, 75])
def test_weights_on_the_grid_are_kept_exactly(tmp_path, depth, transposed):
    rows = np.random.default_rng(0).integers(-8, 8, (5, depth)).astype(np.float32)
    rows[:, ::32] = -8
    rows *= np.array([[0.5], [-2], [0], [1], [0.25]], np.float32)
    bias = np.arange(5, dtype=np.float32)
    path, report = quantized(product(rows if transposed else rows.T, bias, transposed), tmp_path)
    assert "MatMulNBits" in op_types(path)
    assert report.layers[0].error == 0
    x = {"x": np.eye(depth, dtype=np.float32)}
    theirs = onnxruntime.InferenceSession(path).run(None, x)[0]
    for y in (offramp.load(path, "cpu").run(x)["y"], theirs):
        np.testing.assert_allclose(y, rows.T + bias, atol=1e-5)


def test_the_reported_error_is_that_of_the_file(tmp_path):
    weights, bias = noise(96, 40), np.zeros(40, np.float32)
    x = {"x": np.eye(96, dtype=np.float32)}
    path, report = quantized(product(weights, bias, False), tmp_path, [x])
    error = relative_error(onnxruntime.InferenceSession(path).run(None, x)[0], weights)
    assert 0.03 < error < 0.1
    assert report.layers[0].error == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_decoder_keeps_its_attention_and_its_tied_table(tmp_path, dtype):
    shape = decoders.llama.Shape(512, 64, 96, 2, 4, 2, 32)
    path, report = quantized(decoders.llama.make_llama(shape, dtype=dtype), tmp_path)
    kinds = op_types(path)
    assert (kinds.count("GroupQueryAttention"), kinds.count("MatMul")) == (2, 0)
    assert "GatherBlockQuantized" in kinds
    assert report.quantized_bytes < report.float_bytes * 0.8 / np.dtype(dtype).itemsize
    tables = [it for it in onnx.load(path).graph.initializer if it.dims[:1] == [512]]
    assert len(tables) == 2

    inputs = {"input_ids": np.array([[5, 300, 7]]), "attention_mask": np.ones((1, 3), np.int64)}
    runtime = onnxruntime.InferenceSession(path)
    pasts = {it.name: np.zeros((1, 2, 0, 16), dtype) for it in runtime.get_inputs()[2:]}
    theirs = runtime.run(["logits"], inputs | pasts)[0].astype(np.float32)
    ours, exact = (
        offramp.load(it, "cpu").session().run(inputs)["logits"].astype(np.float32)
        for it in (path, tmp_path / "float.onnx")
    )
    assert relative_error(ours, theirs) < 0.03
    assert relative_error(ours, exact) < 0.3


def test_one_scale_for_a_tensor_is_refused(tmp_path):
    model = product(noise(32, 4), noise(4), False)
    with pytest.raises(offramp.InputError, match="a scale for each block"):
        quantized(model, tmp_path, per_channel=False)
