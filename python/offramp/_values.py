"""Turns what callers pass into the binding's neutral form, and that into NumPy arrays."""

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from offramp import _core
from offramp._device_array import DeviceArray, borrow_from_gpu
from offramp._errors import InputError

_STRING = 8


def _dtype_table() -> dict[int, np.dtype[Any]]:
    names = itertools.takewhile("undefined".__ne__, map(_core.dtype_name, itertools.count(1)))
    return {
        number: np.dtype(object if number == _STRING else getattr(ml_dtypes, name, name))
        for number, name in enumerate(names, start=1)
    }


DTYPES = _dtype_table()
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
_NUMBERS_BY_NAME = {_core.dtype_name(number): number for number in DTYPES}
_PACKED_BITS = {n: _core.bit_width(n) for n in DTYPES if _core.bit_width(n) < 8}
# The types that cross as they lie: an aligned array of these has strides of whole elements.
_DIRECT = {
    dtype: number
    for number, dtype in DTYPES.items()
    if number != _STRING and number not in _PACKED_BITS and dtype.alignment == dtype.itemsize
}


@dataclass(frozen=True)
class Quantization:
    """What the integers of a quantised tensor stand for: `(integer - zero_point) * scale`."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class ValueInfo:
    """An input, output or weight of a model.

    `shape` holds sizes and the names of open ones; it is None if the rank is open too. `kind` is
    "tensor", "sequence" or "map"; for a sequence, `dtype` and `shape` describe its elements.
    `quantization` is set for an input that the model dequantises, or an output that it quantises.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    kind: str
    optional: bool
    quantization: Quantization | None = None


def to_info(parts: tuple[Any, ...]) -> ValueInfo:
    name, number, shape, kind, optional, steps = parts
    sizes = None if shape is None else tuple(shape)
    quantization = Quantization(*steps) if steps else None
    return ValueInfo(name, DTYPES.get(number), sizes, kind, optional, quantization)


def info_from_json(data: dict[str, Any]) -> ValueInfo:
    name, dtype, *rest, steps = data.values()
    return to_info((name, _NUMBERS_BY_NAME.get(dtype), *rest, steps and tuple(steps.values())))


def dtype_number(dtype: DTypeLike) -> int:
    try:
        found = np.dtype(dtype)
        return _STRING if found.kind in "OSUT" else _NUMBERS[found]
    except (TypeError, KeyError) as error:
        raise InputError(f"expected an element type that ONNX has, found {dtype!r}") from error


def encode_type(dtype: DTypeLike, shape: Sequence[int | str]) -> tuple[int, list[int | str]]:
    try:
        sizes = [size if isinstance(size, str) else operator.index(size) for size in shape]
    except TypeError as error:
        raise InputError(f"expected a shape of sizes and names, found {shape!r}") from error
    return dtype_number(dtype), sizes


def encode_all(values: Mapping[str, Any], infos: Mapping[str, ValueInfo]) -> dict[str, Any]:
    if not hasattr(values, "items"):
        raise InputError(
            f"expected a dict with the keys {list(infos)}, found {type(values).__name__}"
        )
    encoded = {}
    for name, value in values.items():
        encoded[str(name)] = encode(name, value, infos.get(name))
    return encoded


def encode_out(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Never copies, since a run is to write into these."""
    if not hasattr(arrays, "items"):
        raise InputError(f"out: expected a dict of arrays, found {type(arrays).__name__}")
    encoded: dict[str, Any] = {}
    for name, array in arrays.items():
        if isinstance(array, np.ndarray) and array.flags.writeable and array.flags.aligned:
            encoded[name] = array.dtype in _DIRECT and (_DIRECT[array.dtype], array.shape, array)
        else:
            try:
                encoded[name] = borrow_from_gpu(array, to_write=True)
            except InputError as error:
                raise InputError(f"output '{name}': {error}") from error
        if not encoded[name]:
            raise InputError(
                f"output '{name}': expected a writable NumPy array of numbers, or a GPU tensor"
            )
    return encoded


def encode(name: str, value: Any, info: ValueInfo | None) -> Any:
    if type(value) is np.ndarray:
        number = _DIRECT.get(value.dtype)
        if number is not None and value.flags.aligned:
            return number, value.shape, value
    try:
        return borrow_from_gpu(value) or _encode_value(
            value, info.kind if info else "tensor", info.dtype if info else None
        )
    except (InputError, TypeError, ValueError, OverflowError, RuntimeError, BufferError) as error:
        raise InputError(f"input '{name}': {error}") from error


def _encode_value(value: Any, kind: str, wanted: np.dtype[Any] | None) -> Any:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {
            "keys": encode_tensor(list(value) or np.zeros(0, np.int64), None),
            "values": encode_tensor(list(value.values()), wanted),
        }
    if kind == "sequence" and isinstance(value, list | tuple):
        return [_encode_value(element, "tensor", wanted) for element in value]
    return encode_tensor(value, wanted)


def encode_tensor(value: Any, wanted: np.dtype[Any] | None = None) -> tuple[Any, ...]:
    array = np.asarray(value)
    if wanted is not None and isinstance(value, list | tuple | range | int | float):
        array = _adopt_type(array, wanted)
    if array.dtype.kind in "OSUT":
        texts = array.ravel().tolist()
        for text in texts:
            if not isinstance(text, str | bytes):
                raise TypeError(f"expected numbers or strings, found {type(text).__name__}")
        return _STRING, array.shape, texts
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in _NUMBERS:
        raise TypeError(f"expected numbers or strings, found an array of {dtype}")
    number = _NUMBERS[dtype]
    array = np.require(array, dtype, ["C", "A"])
    return number, array.shape, _pack(array, number) if number in _PACKED_BITS else array


def _adopt_type(array: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers have no width, and its 1 is as good a float as 1.0."""
    if array.size == 0:
        return array.astype(wanted)
    if array.dtype.kind not in "iu" or "float" not in wanted.name:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        changed = converted.astype(np.longdouble) != array.astype(np.longdouble)
    if changed.any():
        raise ValueError(f"expected {wanted}, found {array[changed].flat[0]}, which does not fit")
    return converted


def _pack(array: NDArray[Any], number: int) -> NDArray[np.uint8]:
    bits = _PACKED_BITS[number]
    planes = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, bitorder="little")
    return np.packbits(planes[:, :bits].ravel(), bitorder="little")


def _unpack(data: NDArray[np.uint8], number: int, count: int) -> NDArray[np.uint8]:
    bits = _PACKED_BITS[number]
    planes = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
    return np.packbits(planes, axis=1, bitorder="little")


def decode(value: Any) -> Any:
    if type(value) is tuple:
        number, shape, data = value
        if number == _STRING:
            return np.array(data, dtype=object).reshape(shape)
        if number in _PACKED_BITS:
            data = _unpack(np.frombuffer(data, np.uint8), number, math.prod(shape))
        return np.ndarray(shape, DTYPES[number], data)
    if isinstance(value, dict):
        keys, values = decode(value["keys"]), decode(value["values"])
        return dict(zip(keys.tolist(), values.tolist(), strict=True))
    if isinstance(value, _core.DeviceTensor):
        return DeviceArray(value, DTYPES[value.dtype()])
    return None if value is None else [decode(element) for element in value]


def decode_outputs(outputs: dict[str, Any], out: Mapping[str, Any] | None) -> dict[str, Any]:
    """Decodes a run's outputs in place, and puts the caller's own arrays among them."""
    for name, value in outputs.items():
        outputs[name] = decode(value)
    if out:
        outputs.update(out)
    return outputs
