"""The node tests of the newest onnx for opsets 28 and 29, which the pinned release does not have.

`./dev test` puts that release first on the path for this file alone.
"""

import importlib
import pkgutil
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as cases
from onnx.backend.test.runner import Runner

import offramp
import offramp.backend

FIRST_OPSET = 28
REFUSED = {"float6e": "element type", "dequantizepacked": "DequantizePacked"}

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
    for word, message in REFUSED.items():
        if word in name.lower():
            with pytest.raises(offramp.Error, match=message):
                offramp.backend.prepare(case.model)
            pytest.xfail(f"{word} is not implemented")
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
