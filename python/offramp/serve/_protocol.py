"""The Open Inference Protocol's metadata and requests. A malformed request is an InputError."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from offramp import InputError, Model, UnsupportedError, ValueInfo
from offramp.serve import _json, _tensors
from offramp.serve._settings import Settings

HEADER_LENGTH = "Inference-Header-Content-Length"
VERSION = "1"

_MAX_RANK = 32
# Handing strings to a model holds the GIL, for a time that follows from their number.
_MAX_STRINGS = 1 << 20
_REFUSED_PARAMETERS = ("classification", "shared_memory_region")
_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "an integer",
    bool: "a bool",
}

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")


@dataclass(frozen=True)
class InferenceRequest:
    id: str | None
    inputs: Arrays
    # The outputs that are wanted, each with whether it is wanted as raw bytes.
    outputs: dict[str, bool]


def describe(name: str, model: Model) -> dict[str, Any]:
    """Raises UnsupportedError for a model whose ports the protocol cannot carry."""
    return {
        "name": name,
        "versions": [VERSION],
        "platform": "onnx_onnxv1",
        "inputs": [_describe_port(name, info) for info in model.inputs],
        "outputs": [_describe_port(name, info) for info in model.outputs],
    }


@dataclass(frozen=True)
class Parser:
    model: Model
    settings: Settings
    # Is called between the steps of long work.
    checkpoint: Callable[[], None]

    def parse(self, body: bytes, header_length: str | None) -> InferenceRequest:
        length = len(body) if header_length is None else _parse_length(header_length, len(body))
        if header_length is not None and length == 0:
            return self._parse_raw(body)
        message = _expect(_json.loads(body[:length], self.checkpoint), dict, "the request")
        if (request_id := message.get("id")) is not None:
            _tensors.require_unicode(_expect(request_id, str, "'id'"), "'id'")
        inputs = self._parse_inputs(message.get("inputs"), memoryview(body)[length:])
        return InferenceRequest(request_id, inputs, _parse_outputs(message, self.model))

    def _parse_raw(self, body: bytes) -> InferenceRequest:
        """The binary extension's request without JSON: the body is the model's one input."""
        if len(self.model.inputs) != 1:
            found = len(self.model.inputs)
            raise InputError(f"a raw request needs a model with one input, but this has {found}")
        (port,) = self.model.inputs
        dtype = np.dtype(port.dtype)
        try:
            if dtype.kind == "O":
                # The body is a single string, with no length before it.
                array = np.array(body, object).reshape([1] * len(port.shape or ()))
            else:
                shape = _deduce_shape(port, len(body), dtype.itemsize, self.settings.max_batch > 1)
                array = _tensors.from_bytes(memoryview(body), dtype, shape, self.checkpoint)
        except InputError as error:
            raise InputError(f"input '{port.name}': {error}") from error
        outputs = {info.name: True for info in self.model.outputs}
        return InferenceRequest(None, {port.name: array}, outputs)

    def _parse_inputs(self, entries: Any, raw: memoryview) -> Arrays:
        # An initializer that the file lists as an input is not offered: it would compile the model.
        known = [info.name for info in self.model.inputs]
        inputs: Arrays = {}
        for entry in _expect(entries, list, "'inputs'"):
            name = _expect(_expect(entry, dict, "each input").get("name"), str, "an input's 'name'")
            if name not in known or name in inputs:
                raise InputError(f"input {name[:100]!r}: expected each of {known} once")
            try:
                inputs[name], raw = self._parse_tensor(entry, raw)
                self._refuse_if_vast(inputs[name])
            except InputError as error:
                raise InputError(f"input '{name}': {error}") from error
        if len(raw) > 0:
            raise InputError(f"{len(raw)} bytes follow the last input")
        return inputs

    def _parse_tensor(
        self, entry: Mapping[str, Any], raw: memoryview
    ) -> tuple[NDArray[Any], memoryview]:
        dtype = _tensors.DATATYPES.get(_expect(entry.get("datatype"), str, "'datatype'"))
        if dtype is None:
            raise InputError(f"expected 'datatype' as one of {list(_tensors.DATATYPES)}")
        shape = _expect(entry.get("shape"), list, "'shape'")
        if len(shape) > _MAX_RANK or not all(type(it) is int and 0 <= it < 2**63 for it in shape):
            raise InputError(f"expected 'shape' as at most {_MAX_RANK} sizes from 0 up")
        if dtype.kind == "O" and (count := math.prod(shape)) > _MAX_STRINGS:
            raise InputError(f"expected at most {_MAX_STRINGS} strings, found {count}")
        size = _parameters_of(entry).get("binary_data_size")
        if size is None:
            return _tensors.from_json(entry.get("data"), dtype, shape, self.checkpoint), raw
        if not 0 <= _expect(size, int, "'binary_data_size'") <= len(raw):
            raise InputError(f"'binary_data_size' is {size}, but {len(raw)} bytes are left")
        return _tensors.from_bytes(raw[:size], dtype, shape, self.checkpoint), raw[size:]

    def _refuse_if_vast(self, array: NDArray[Any]) -> None:
        """An empty tensor costs nothing to send, but a model still works along its other axes."""
        limit = self.settings.max_request_bytes
        if array.size == 0 and math.prod(filter(None, array.shape)) * array.itemsize > limit:
            raise InputError(
                f"shape {list(array.shape)} is empty, but its other axes span more than "
                f"the limit of {limit} bytes"
            )


def _describe_port(model_name: str, info: ValueInfo) -> dict[str, Any]:
    if info.kind != "tensor" or info.dtype is None or info.dtype not in _tensors.DATATYPE_NAMES:
        raise UnsupportedError(
            f"{model_name}: '{info.name}' is a {info.kind} of {info.dtype}, "
            "which the protocol cannot carry"
        )
    shape = [-1] if info.shape is None else [it if isinstance(it, int) else -1 for it in info.shape]
    return {"name": info.name, "datatype": _tensors.DATATYPE_NAMES[info.dtype], "shape": shape}


def _expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        raise InputError(f"expected {what} as {_JSON_NAMES[kind]}")
    return value


def _parameters_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    parameters = _expect(entry.get("parameters") or {}, dict, "'parameters'")
    for name in _REFUSED_PARAMETERS:
        if parameters.get(name):
            raise InputError(f"the parameter '{name}' is not supported")
    return parameters


def _parse_length(text: str, most: int) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= most):
        raise InputError(f"{HEADER_LENGTH}: expected 0 to {most}, found {text[:40]!r}")
    return int(text)


def _deduce_shape(port: ValueInfo, size: int, itemsize: int, is_batched: bool) -> list[int]:
    """The shape in which `size` bytes fill the port."""
    sizes = [it if isinstance(it, int) else None for it in port.shape or ()]
    if is_batched and sizes.count(None) > 1:
        sizes[0] = 1
    if port.shape is None or sizes.count(None) > 1:
        raise InputError(
            f"a raw request needs at most one open size, but the shape is {port.shape}"
        )
    step = math.prod(it for it in sizes if it is not None) * itemsize
    if None in sizes and (step == 0 or size % step):
        raise InputError(f"shape {list(port.shape)} needs a multiple of {step} bytes, found {size}")
    return [size // step if it is None else it for it in sizes]


def _parse_outputs(message: Mapping[str, Any], model: Model) -> dict[str, bool]:
    known = [info.name for info in model.outputs]
    all_binary = bool(_parameters_of(message).get("binary_data_output"))
    outputs = {}
    for entry in _expect(message.get("outputs") or [], list, "'outputs'"):
        name = _expect(_expect(entry, dict, "each output").get("name"), str, "an output's 'name'")
        if name not in known:
            raise InputError(f"unknown output {name[:100]!r}: expected any of {known}")
        outputs[name] = bool(_parameters_of(entry).get("binary_data", all_binary))
    return outputs or dict.fromkeys(known, all_binary)
