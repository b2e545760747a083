"""Weights that a file holds in 16 bits stay so on the CPU."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import assert_close, make_model, noise, port

import offramp

DESCRIPTION = offramp.devices()[0].units[0].description
ISAS = ["auto", "avx2", "portable"] if "avx" in DESCRIPTION else ["auto"]
LAYERS = {
    "one row": ("MatMul", (1, 700), (700, 75), {}),
    "many rows": ("MatMul", (2, 70, 1100), (1100, 41), {}),
    "transposed": ("Gemm", (5, 300), (130, 300), {"transB": 1}),
    "pointwise": ("Conv", (1, 200, 9, 9), (170, 200, 1, 1), {}),
    "strided": ("Conv", (1, 150, 9, 9), (37, 150, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
    "dilated": ("Conv", (1, 600, 9), (21, 600, 3), {"dilations": [9], "pads": [9, 9]}),
    "grouped": ("Conv", (1, 120, 6, 5), (105, 40, 3, 3), {"group": 3}),
    "upsampling": ("ConvTranspose", (1, 70, 5, 4), (70, 33, 4, 4), {"strides": [2, 2]}),
    "inverse STFT": ("ConvTranspose", (1, 130, 9), (130, 1, 260), {"strides": [64]}),
}


def model_of_halves(op, x, weights, **attributes):
    """Its ports are float32, so that the result is not rounded."""
    narrow = helper.np_dtype_to_tensor_dtype(weights[0].dtype)
    nodes = [helper.make_node("Cast", ["x"], ["h0"], to=narrow)]
    for i in range(len(weights)):
        nodes.append(helper.make_node(op, [f"h{i}", f"w{i}"], [f"h{i + 1}"], **attributes))
    nodes.append(helper.make_node("Cast", [f"h{len(weights)}"], ["y"], to=onnx.TensorProto.FLOAT))
    constants = {f"w{i}": weight for i, weight in enumerate(weights)}
    return make_model(nodes, [port("x", x)], ["y"], constants, {"": 22})


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", LAYERS)
def test_results_are_those_of_the_reference(tmp_path, name, dtype, isa):
    op, shape, weight_shape, attributes = LAYERS[name]
    x, weights = noise(*shape), (noise(*weight_shape, seed=1) / 32).astype(dtype)
    onnx.save(model_of_halves(op, x, [weights], **attributes), tmp_path / "m.onnx")
    expected = offramp.load(tmp_path / "m.onnx", "reference").run({"x": x})["y"]
    model = offramp.load(tmp_path / "m.onnx", "cpu", options={"cpu.isa": isa})
    assert_close(model.run({"x": x})["y"], expected)


MEASURED_LOAD = """
import sys, numpy, offramp
def resident(field):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if field in line)
before = resident("VmRSS")
model = offramp.load(sys.argv[1], "cpu", threads=1)
model.run({"x": numpy.ones(model.inputs[0].shape, "float32")})
print(resident("VmHWM") - before)
"""


@pytest.mark.skipif("avx" not in DESCRIPTION, reason="only AVX2 and AVX-512 keep 16-bit weights")
@pytest.mark.parametrize(
    ("op", "shape", "weight_shape", "attributes"),
    [
        ("MatMul", (1, 1024), (1024, 1024), {}),
        ("Conv", (1, 2048, 1), (2048, 512, 1), {"group": 4}),
        ("ConvTranspose", (1, 512, 1), (512, 512, 4), {"pads": [1, 2]}),
    ],
)
def test_memory_is_that_of_the_file(tmp_path, op, shape, weight_shape, attributes):
    weights = [(noise(*weight_shape) / 32).astype(np.float16)] * 32
    path = tmp_path / "m.onnx"
    onnx.save(model_of_halves(op, noise(*shape), weights, **attributes), path)
    growth = int(subprocess.check_output([sys.executable, "-c", MEASURED_LOAD, path]))
    assert growth < 1.3 * path.stat().st_size


@pytest.mark.skipif("avx" not in DESCRIPTION, reason="only AVX2 and AVX-512 keep 16-bit weights")
def test_a_recurrent_layer_keeps_the_weights_of_its_input_narrow(tmp_path):
    x = noise(2, 1, 1 << 17)
    shapes = {"w": (1, 4 * 32, x.shape[2]), "r": (1, 4 * 32, 32)}
    constants = {name: (noise(*it) / 256).astype(np.float16) for name, it in shapes.items()}
    nodes = [
        helper.make_node("Cast", ["x"], ["h"], to=onnx.TensorProto.FLOAT16),
        helper.make_node("LSTM", ["h", "w", "r"], ["all"], hidden_size=32),
        helper.make_node("Cast", ["all"], ["y"], to=onnx.TensorProto.FLOAT),
    ]
    path = tmp_path / "m.onnx"
    onnx.save(make_model(nodes, [port("x", x)], ["y"], constants), path)
    found, expected = (offramp.load(path, it).run({"x": x})["y"] for it in ("cpu", "reference"))
    assert_close(found, expected)
    # The one large weight is held twice while it is packed.
    growth = int(subprocess.check_output([sys.executable, "-c", MEASURED_LOAD, path]))
    assert growth < 2.6 * path.stat().st_size
