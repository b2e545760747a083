"""The node tests of the newest onnx for opsets 28 and 29, which the pinned release does not have.

`./dev test` puts that release first on the path for this file alone.
"""

import importlib
import pkgutil
import warnings

import ml_dtypes
import numpy as np
import onnx
import onnx.reference
import pytest
from onnx.backend.test.case import node as cases
from onnx.backend.test.runner import Runner

import offramp
import offramp.backend

FIRST_OPSET = 28

if onnx.defs.onnx_opset_version() < FIRST_OPSET:
    pytest.skip(f"onnx {onnx.__version__} has no opset {FIRST_OPSET}", allow_module_level=True)


def collect():
    changed = {
        it.name.lower()
        for it in onnx.defs.get_all_schemas_with_history()
        if it.since_version >= FIRST_OPSET
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(cases.__path__):
            if module.name.replace("_", "") in changed:
                importlib.import_module(f"{cases.__name__}.{module.name}")
    return {it.name: it for it in cases._NodeTestCases}


CASES = collect()


def arrays(values):
    return [onnx.numpy_helper.to_array(it) if hasattr(it, "raw_data") else it for it in values]


@pytest.mark.parametrize("name", CASES)
def test_node(name):
    case = CASES[name]
    model = offramp.backend.prepare(case.model)
    for inputs, expected in case.data_sets:
        Runner.assert_similar_outputs(
            arrays(expected), model.run(arrays(inputs)), case.rtol, case.atol
        )


def test_a_model_from_a_fresh_install_loads():
    ports = [onnx.helper.make_tensor_value_info(it, onnx.TensorProto.FLOAT, [2]) for it in "xy"]
    relu = onnx.helper.make_node("Relu", ["x"], ["y"])
    model = onnx.helper.make_model(onnx.helper.make_graph([relu], "g", ports[:1], ports[1:]))
    assert offramp.load(model.SerializeToString()).run({"x": np.float32([-1, 2])})["y"][1] == 2
    assert len(CASES) > 300


@pytest.mark.parametrize("dtype", [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn])
@pytest.mark.parametrize("count", [61, 62, 63, 64])
@pytest.mark.parametrize("form", ["raw", "listed", "external"])
def test_six_bit_weights_are_read_and_written(tmp_path, dtype, count, form):
    values = np.arange(count, dtype=np.uint8).view(dtype)
    stored = onnx.numpy_helper.from_array(values, "w")
    if form == "listed":
        stored.ClearField("raw_data")
        stored.int32_data.extend(range(count))
    node = onnx.helper.make_node("DequantizeLinear", ["w", "scale"], ["y"])
    ports = [onnx.helper.make_tensor_value_info("scale", onnx.TensorProto.FLOAT, [])]
    ports += [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [count])]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "g", ports[:1], ports[1:], [stored])
    )
    given, written = tmp_path / "given.onnx", tmp_path / "written.onnx"
    onnx.save(model, given, save_as_external_data=form == "external", size_threshold=0)
    offramp.optimize(given, written)
    onnx.checker.check_model(written, full_check=True)
    feeds, expected = {"scale": np.array(2, np.float32)}, 2 * values.astype(np.float32)
    np.testing.assert_array_equal(offramp.load(given).run(feeds)["y"], expected)
    (found,) = onnx.reference.ReferenceEvaluator(str(written)).run(None, feeds)
    np.testing.assert_array_equal(found, expected)


BLOCKS = {"q1_0": (128, 18), "q2_0": (64, 18), "nvfp4": (64, 36)}
BLOCKS |= {it: (32, size) for it, size in [("q4_0", 18), ("q4_1", 20), ("q5_0", 22), ("q5_1", 24)]}
BLOCKS |= {"q8_0": (32, 34), "q8_1": (32, 36), "iq4_nl": (32, 18), "mxfp4": (32, 17)}
BLOCKS |= {f"q{bits}_k": (256, size) for bits, size in [(2, 84), (3, 110), (4, 144), (5, 176)]}
BLOCKS |= {"q6_k": (256, 210), "q8_k": (256, 292), "iq4_xs": (256, 136)}
BLOCKS |= {"tq1_0": (256, 54), "tq2_0": (256, 66)}
BLOCKS |= {"iq1_s": (256, 50), "iq1_m": (256, 56), "iq3_xxs": (256, 98), "iq3_s": (256, 110)}
BLOCKS |= {"iq2_xxs": (256, 66), "iq2_xs": (256, 74), "iq2_s": (256, 82)}


def packed_weights(name, shape, size):
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    node = onnx.helper.make_node("DequantizePacked", ["x"], ["y"], format=name, shape=shape)
    y = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    stored = onnx.numpy_helper.from_array(data, "x")
    return onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [y], [stored]))


@pytest.mark.parametrize("name", BLOCKS)
def test_packed_weights_are_those_of_the_reference(name):
    elements, size = BLOCKS[name]
    rows = 400 if name[:3] in ("iq1", "iq2", "iq3") else 32  # Enough to meet every point.
    model = packed_weights(f"gguf:{name}", [rows, 2 * elements], 2 * rows * size)
    with np.errstate(all="ignore"):
        (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, {})
    np.testing.assert_array_equal(offramp.load(model.SerializeToString()).run({})["y"], expected)


@pytest.mark.parametrize(
    ("name", "shape", "size", "message"),
    [
        ("gguf:iq9", [256], 74, "'gguf:iq9' is not supported"),
        ("gguf:q4_0", [2, 16], 18, "a multiple of 32"),
        ("gguf:q4_0", [2, 32], 35, "number of bytes"),
    ],
)
def test_packed_weights_that_are_refused(name, shape, size, message):
    with pytest.raises(offramp.Error, match=message):
        offramp.load(packed_weights(name, shape, size).SerializeToString())


@pytest.mark.parametrize("dtype", [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn])
def test_six_bit_floats_round_at_and_beside_every_tie(dtype):
    exact = np.unique(np.arange(64, dtype=np.uint8).view(dtype).astype(np.float32))
    ties = (exact[:-1] + exact[1:]) / 2
    x = np.concatenate([exact, ties, ties * 0.999, ties * 1.001, exact * 100])
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    node = onnx.helper.make_node("QuantizeLinear", ["x", "one"], ["y"], output_dtype=code)
    ports = [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)]
    ports += [onnx.helper.make_tensor_value_info("y", code, x.shape)]
    one = onnx.numpy_helper.from_array(np.array(1, np.float32), "one")
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", ports[:1], ports[1:], [one]))
    found = offramp.load(model.SerializeToString()).run({"x": x})["y"]
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.astype(np.float32), x.astype(dtype).astype(np.float32))
