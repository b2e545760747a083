"""Tiny models and helpers for the tests of the API and the program."""

import os
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import offramp


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


AFFINE = parse("""
    affine (float[n, 3] x) => (float[n, 3] y, float[n, 3] doubled)
    <float two = {2}, float one = {1}> {
        doubled = Mul(x, two)
        inner = Add(doubled, one)
        y = Relu(inner)
    }""")

# Det is the node that accelerators leave to the CPU.
SPLIT = parse("""
    split (float[3, 3] x) => (float[3, 3] y) {
        before = Relu(x)
        middle = Det(before)
        y = Add(before, middle)
    }""")

ENDLESS = parse("""
    endless (int64 trips) => (float y) <float zero = {0}, bool yes = {1}> {
        y = Loop(trips, yes, zero) <body = step (int64 i, bool go, float x) => (bool on, float z) {
            on = Identity(go)
            z = Cos(x)
        }>
    }""")


def identity(element_type, shape=""):
    return parse(
        f"g ({element_type}[{shape}] x) => ({element_type}[{shape}] y) {{ y = Identity(x) }}"
    )


def has_test_device():
    folders = os.environ.get("OFFRAMP_MODULE_PATH", "").split(":")
    return any((Path(folder) / "libofframp_test.so").exists() for folder in folders)


needs_test_device = pytest.mark.skipif(
    not has_test_device(), reason="OFFRAMP_MODULE_PATH does not lead to the test device"
)


def device_info(name):
    return next(device for device in offramp.devices() if device.name == name)


def skip_unless_available(name):
    """Fails instead if the comma-separated OFFRAMP_REQUIRE_DEVICES names the device."""
    info = device_info(name)
    if not info.available:
        required = name in os.environ.get("OFFRAMP_REQUIRE_DEVICES", "").split(",")
        (pytest.fail if required else pytest.skip)(f"{name}: {info.reason}")


def assert_agrees(found, expected, floor=0.0, share=1e-4):
    """Types, shapes and integers exactly; floats within `share` of the largest magnitude."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(found, expected, rtol=0, atol=share * largest + floor)
    else:
        np.testing.assert_array_equal(found, expected)


RECORDED = [
    pytest.param(path, id=path.parent.name)
    for folder in filter(None, os.environ.get("OFFRAMP_TEST_DATA", "").split(":"))
    for path in sorted(Path(folder).glob("*/model.onnx"))
]
NO_DATA = pytest.mark.skip(reason="OFFRAMP_TEST_DATA names no folder of models")
with_recorded_answers = pytest.mark.parametrize(
    "path", RECORDED or [pytest.param(None, marks=NO_DATA)]
)


# The recorded answers state these tolerances, and that for float16.
QUANTISE_THEIR_ACTIVATIONS = {"dynamic_quantize_lstm", "quantized_fused_attention"}


def check_recorded_answers(model, path):
    pairs = sorted(path.parent.glob("inputs_*.npz"))
    assert pairs
    for inputs in pairs:
        outputs = model.run(np.load(inputs))
        expected = np.load(inputs.with_name(inputs.name.replace("inputs", "outputs")))
        assert set(outputs) == set(expected)
        for name in expected:
            share = 2e-3 if expected[name].dtype == np.float16 else 1e-4
            if path.parent.name in QUANTISE_THEIR_ACTIVATIONS:
                share = 3e-2
            assert_agrees(outputs[name], expected[name], floor=1e-5, share=share)
