"""The protocol's tensors, as JSON and as raw bytes. What does not fit is an InputError.

Work that holds the GIL is done in blocks, so that the event loop gets its turn.
"""

import itertools
import json
import math
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from offramp import InputError
from offramp.serve._json import Elements

DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    "BYTES": np.dtype(object),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
DATATYPE_NAMES = {dtype: name for name, dtype in DATATYPES.items()}

# What JSON may hold for each kind of element. The other kinds are floats.
_JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "O": {str}}
# JSON has no such numbers. These strings are protobuf's spelling, which NumPy reads too.
_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_LENGTH = struct.Struct("<I")
_BLOCK_ELEMENTS = 4096
_BLOCK_BYTES = 1 << 20


def least_bytes(dtype: np.dtype[Any], is_binary: bool) -> int:
    """What one element takes in a message, at the least."""
    if is_binary:
        return _LENGTH.size if dtype.kind == "O" else dtype.itemsize
    return len("0,") if dtype.kind in "iu" else len('"",') if dtype.kind == "O" else len("0.0,")


def require_unicode(text: str, what: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        code = ord(text[error.start])
        raise InputError(f"{what} holds the lone surrogate \\u{code:04x}") from error


def from_json(
    data: Any, dtype: np.dtype[Any], shape: list[int], checkpoint: Callable[[], None]
) -> NDArray[Any]:
    """Takes the elements flat, or nested as `shape` says."""
    elements = Elements.of(data) if isinstance(data, list) else data
    if not isinstance(elements, Elements):
        raise InputError("expected 'data' as a list, or the parameter 'binary_data_size'")
    if (count := math.prod(elements.shape)) != math.prod(shape):
        raise InputError(f"shape {shape} needs {math.prod(shape)} elements, found {count}")
    if count and not _boundaries(elements.shape) <= _boundaries(shape):
        raise InputError(f"'data' is nested as {list(elements.shape)}, but the shape is {shape}")
    flat = np.empty(count, dtype)
    while elements.blocks:
        checkpoint()
        block = elements.blocks.pop()
        flat[count - len(block) : count] = _convert(block.tolist(), dtype)
        count -= len(block)
    return _shaped(flat, shape)


def from_bytes(
    data: memoryview, dtype: np.dtype[Any], shape: list[int], checkpoint: Callable[[], None]
) -> NDArray[Any]:
    if dtype.kind == "O":
        # One more than is needed shows that there are too many.
        texts = itertools.islice(_split_strings(data, checkpoint), math.prod(shape) + 1)
        return _shaped(np.fromiter(texts, object), shape)
    if len(data) != (needed := math.prod(shape) * dtype.itemsize):
        raise InputError(f"shape {shape} needs {needed} bytes, found {len(data)}")
    if dtype.kind == "b":
        return _shaped(np.frombuffer(data, np.uint8) != 0, shape)
    return _shaped(np.frombuffer(data, dtype), shape)


def to_json(array: NDArray[Any]) -> Iterator[bytes]:
    """A flat list, in pieces."""
    yield b"["
    for position, block in enumerate(_blocks(array, _BLOCK_ELEMENTS)):
        text = json.dumps(_json_items(block), separators=(",", ":"), allow_nan=False)[1:-1]
        yield (f",{text}" if position else text).encode()
    yield b"]"


def to_bytes(array: NDArray[Any]) -> Iterator[bytes]:
    if array.dtype.kind != "O":
        yield from (block.tobytes() for block in _blocks(array, _BLOCK_BYTES // array.itemsize))
        return
    for block in _blocks(array, _BLOCK_ELEMENTS):
        texts = [text.encode("utf-8", "surrogateescape") for text in block]
        yield b"".join(_LENGTH.pack(len(text)) + text for text in texts)


def _blocks(array: NDArray[Any], size: int) -> Iterator[NDArray[Any]]:
    flat = array.ravel()
    return (flat[start : start + size] for start in range(0, len(flat), size))


def _boundaries(shape: tuple[int, ...] | list[int]) -> set[int]:
    """Equal for shapes that differ only in axes of size 1; fewer where axes are merged."""
    return set(itertools.accumulate(shape, operator.mul, initial=1))


def _convert(items: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    is_float = dtype.kind not in _JSON_TYPES
    types = set(map(type, items))
    if is_float and str in types:
        items = [_NON_FINITE.get(it, it) if type(it) is str else it for it in items]
        types = set(map(type, items))
    if strays := types - _JSON_TYPES.get(dtype.kind, {int, float}):
        raise InputError(f"expected {DATATYPE_NAMES[dtype]}, found a {strays.pop().__name__}")
    if dtype.kind == "O":
        require_unicode("".join(items), "a string")
    if dtype.kind in "iu" and items:
        bounds = np.iinfo(dtype)
        if not bounds.min <= min(items) <= max(items) <= bounds.max:
            raise InputError(f"a value does not fit {DATATYPE_NAMES[dtype]}")
    try:
        wide = np.array(items, np.float64 if is_float else dtype)
    except OverflowError as error:
        raise InputError(f"a value does not fit {DATATYPE_NAMES[dtype]}") from error
    with np.errstate(over="ignore"):
        return wide.astype(dtype, copy=False)


def _json_items(block: NDArray[Any]) -> list[Any]:
    if block.dtype.kind in _JSON_TYPES:
        items = list(block.tolist())
        if block.dtype.kind == "O":
            try:
                "".join(items).encode()
            except UnicodeEncodeError as error:
                raise InputError("JSON holds only UTF-8; ask for it as binary data") from error
        return items
    with np.errstate(invalid="ignore"):
        wide = block.astype(np.float64)
    items = list(wide.tolist())
    for position in np.flatnonzero(~np.isfinite(wide)).tolist():
        value = items[position]
        items[position] = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return items


def _shaped(flat: NDArray[Any], shape: list[int]) -> NDArray[Any]:
    try:
        return flat.reshape(shape)
    except ValueError as error:
        raise InputError(f"{flat.size} elements do not make shape {shape}") from error


def _split_strings(data: memoryview, checkpoint: Callable[[], None]) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        checkpoint()
        start += _LENGTH.size
        if start > len(data) or (
            end := start + _LENGTH.unpack_from(data, start - _LENGTH.size)[0]
        ) > len(data):
            raise InputError("the bytes end in the middle of a string")
        yield bytes(data[start:end])
        start = end
