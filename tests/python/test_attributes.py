"""The importer refuses what it does not understand, and nothing that ONNX defines."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import check_node, load, noise, one_node

import offramp

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


@functools.cache
def single_node_models():
    """ONNX's own test models that have one node and that load."""
    models = []
    for path in sorted(NODE_TESTS.glob("*/model.onnx")):
        model = onnx.load(path)
        if len(model.graph.node) == 1 and refusal(model) is None:
            models.append(model)
    assert len(models) > 1000
    return models


def refusal(model):
    """A deferred node is judged only at its first run, so it counts as refused."""
    try:
        loaded = load(model, "reference")
    except offramp.Error as error:
        return str(error)
    return "deferred" if loaded.explain().unplaced else None


def edited(model):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy, copy.graph.node[0]


def schema_of(model):
    node = model.graph.node[0]
    (version,) = (it.version for it in model.opset_import if it.domain == node.domain)
    return onnx.defs.get_schema(node.op_type, version, node.domain)


def one_of_each_op():
    return {model.graph.node[0].op_type: model for model in single_node_models()}.values()


def test_every_op_refuses_an_unknown_attribute():
    for model in one_of_each_op():
        copy, node = edited(model)
        node.attribute.append(helper.make_attribute("novelty", 1))
        assert "the attribute 'novelty' is not supported" in (refusal(copy) or ""), node.op_type


def test_every_op_refuses_an_input_too_many():
    for model in one_of_each_op():
        count = schema_of(model).max_input
        if count < 100 and model.graph.input:
            copy, node = edited(model)
            node.input.extend(
                [""] * (max(count, 16) - len(node.input)) + [model.graph.input[0].name]
            )
            assert refusal(copy) is not None, node.op_type


def test_attributes_may_spell_out_their_defaults():
    for model in single_node_models():
        copy, node = edited(model)
        given = {attribute.name for attribute in node.attribute}
        for name, attribute in schema_of(model).attributes.items():
            if name not in given and attribute.default_value.name:
                node.attribute.append(attribute.default_value)
        assert refusal(copy) is None, model.graph.name


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Relu", [noise(2)], {"alpha": 0.1}, "the attribute 'alpha'"),
        ("Relu", [noise(2), noise(2)], {}, r"input 1 \('x1'\)"),
        ("LpNormalization", [noise(2)], {"p": 3}, "expected p to be 1 or 2, found 3"),
        ("Split", [noise(4)], {"num_outputs": 2}, "as num_outputs says"),
        ("Squeeze", [noise(1, 1), np.int64([0])], {"axes": [1]}, "the attribute 'axes'"),
    ],
)
def test_what_would_be_passed_over_is_an_error(op, inputs, attributes, message):
    with pytest.raises(offramp.Error, match=f"{op}.*{message}"):
        load(one_node(op, inputs, **attributes)[0])


def test_a_tools_own_note_is_no_attribute():
    check_node("Neg", [noise(2)], -noise(2), **{"__made_by": "a tool"})
