"""Turns what callers pass into the binding's neutral form, and that into NumPy arrays."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from offramp import _core
from offramp._errors import InputError

_STRING = 8


def _dtype_table() -> dict[int, np.dtype[Any]]:
    names = itertools.takewhile("undefined".__ne__, map(_core.dtype_name, itertools.count(1)))
    return {
        number: np.dtype(object if number == _STRING else getattr(ml_dtypes, name, name))
        for number, name in enumerate(names, start=1)
    }


_DTYPES = _dtype_table()
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}
_PACKED_BITS = {n: _core.bit_width(n) for n in _DTYPES if _core.bit_width(n) < 8}
# The types that cross as they lie: an aligned array of these has strides of whole elements.
_DIRECT = {
    dtype: number
    for number, dtype in _DTYPES.items()
    if number != _STRING and number not in _PACKED_BITS and dtype.alignment == dtype.itemsize
}


@dataclass(frozen=True)
class ValueInfo:
    """An input or output of a model.

    `shape` holds sizes and the names of open ones; it is None if the rank is open too. `kind` is
    "tensor", "sequence" or "map"; for a sequence, `dtype` and `shape` describe its elements.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    kind: str
    optional: bool


def to_info(parts: tuple[Any, ...]) -> ValueInfo:
    name, number, shape, kind, optional = parts
    return ValueInfo(
        name, _DTYPES.get(number), None if shape is None else tuple(shape), kind, optional
    )


def encode(name: str, value: Any, info: ValueInfo | None) -> Any:
    if type(value) is np.ndarray:
        number = _DIRECT.get(value.dtype)
        if number is not None and value.flags.aligned:
            return number, value.shape, value
    try:
        return _encode_value(value, info.kind if info else "tensor", info.dtype if info else None)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"input '{name}': {error}") from error


def _encode_value(value: Any, kind: str, wanted: np.dtype[Any] | None) -> Any:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {
            "keys": _encode_tensor(list(value) or np.zeros(0, np.int64), None),
            "values": _encode_tensor(list(value.values()), wanted),
        }
    if kind == "sequence" and isinstance(value, list | tuple):
        return [_encode_value(element, "tensor", wanted) for element in value]
    return _encode_tensor(value, wanted)


def _encode_tensor(value: Any, wanted: np.dtype[Any] | None) -> tuple[Any, ...]:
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
            data = _unpack(data, number, math.prod(shape))
        return np.ndarray(shape, _DTYPES[number], data)
    if isinstance(value, dict):
        keys, values = decode(value["keys"]), decode(value["values"])
        return dict(zip(keys.tolist(), values.tolist(), strict=True))
    return None if value is None else [decode(element) for element in value]
