"""A model's ports and metadata, in ONNX Runtime's words."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import offramp
from offramp import _core
from offramp._load import source_of
from offramp._values import DTYPES, dtype_number

_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}
# What ONNX Runtime reports for a model without a version.
_NO_VERSION = 2**63 - 1

Size = int | str | None


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[Size]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION


@dataclass
class Outline:
    """What an ONNX file declares. For any other source it is empty.

    `overrides` has, for each input, the axes whose sizes the session's options fix.
    """

    about: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, NodeArg] = field(default_factory=dict)
    outputs: dict[str, NodeArg] = field(default_factory=dict)
    overridable: list[NodeArg] = field(default_factory=list)
    overrides: dict[str, dict[int, int]] = field(default_factory=dict)


def read_outline(
    source: Any, by_name: Mapping[str, int], by_denotation: Mapping[str, int]
) -> Outline | None:
    """None unless the source is well-formed as ONNX's protobuf."""
    is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
    found = _core.read_outline(source_of(source)) if is_file or isinstance(source, bytes) else None
    if found is None:
        return None
    about, inputs, outputs = found
    outline = Outline(about)
    for name, containers, element, axes, is_overridable in inputs:
        shape: list[Size] = [size for size, _ in axes]
        for axis, (size, denotation) in enumerate(axes):
            fixed = by_name.get(size, by_denotation.get(denotation.lower()))
            if fixed is not None and not isinstance(size, int):
                shape[axis] = outline.overrides.setdefault(name, {})[axis] = fixed
        outline.inputs[name] = NodeArg(name, _type_name(containers, element), shape)
        if is_overridable:
            outline.overridable.append(outline.inputs[name])
    for name, containers, element, axes, _ in outputs:
        shape = [by_name.get(size, size) for size, _ in axes]
        outline.outputs[name] = NodeArg(name, _type_name(containers, element), shape)
    return outline


def describe(model: offramp.Model, outline: Outline) -> tuple[list[NodeArg], list[NodeArg]]:
    """The inputs and the outputs as they are declared, with what Offramp infers filled in."""
    inputs = [_merged(info, outline.inputs.get(info.name), {}) for info in model.inputs]
    declared_as = {
        inferred: declared
        for info, port in zip(model.inputs, inputs, strict=True)
        for inferred, declared in zip(info.shape or (), port.shape, strict=False)
        if isinstance(inferred, str)
    }
    return inputs, [_merged(it, outline.outputs.get(it.name), declared_as) for it in model.outputs]


def tensor_type(dtype: np.dtype[Any] | None) -> str:
    return f"tensor({_element_name(0 if dtype is None else dtype_number(dtype))})"


def _element_name(number: int) -> str:
    name = DTYPES[number].name if number in DTYPES else "undefined"
    return _TYPE_NAMES.get(name, name.replace("_", ""))


def _type_name(containers: list[tuple[str, int]], element: int) -> str:
    """Empty if the file does not say."""
    name = f"tensor({_element_name(element)})"
    for kind, key in reversed(containers):
        name = f"map({_element_name(key)},{name})" if kind == "map" else f"{kind}({name})"
    return name if element else ""


def _merged(
    info: offramp.ValueInfo, declared: NodeArg | None, declared_as: Mapping[str, Size]
) -> NodeArg:
    kind = tensor_type(info.dtype)
    if info.kind != "tensor" or info.optional:
        kind = f"optional({kind})" if info.kind == "tensor" else f"seq({kind})"
        return declared if declared and declared.type else NodeArg(info.name, kind, [])
    inferred = info.shape or ()
    sizes = declared.shape if declared and len(declared.shape) == len(inferred) else None
    shape: list[Size] = []
    for size, stated in zip(inferred, sizes or [None] * len(inferred), strict=True):
        known = size if isinstance(size, int) else declared_as.get(size, _name_or_none(size))
        shape.append(known if isinstance(known, int) or stated is None else stated)
    return NodeArg(info.name, kind, shape)


def _name_or_none(size: str) -> str | None:
    # Offramp calls a nameless axis after its place, as in "x[0]", and a derived one by a formula.
    return size if size.isidentifier() else None
