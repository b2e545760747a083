"""Reads a request's JSON a piece at a time.

`json.loads` holds the GIL until it is done, so on any thread a large text would stall the event
loop. Here the same decoder sees one window of a tensor's data at a time.
"""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp import InputError

WINDOW = 1 << 15
_MAX_DEPTH = 64
# Outside the tensors' data.
_MAX_VALUES = 100_000

_decode = json.JSONDecoder().raw_decode
_BLANKS = re.compile(r"[ \t\r\n]*")
_AFTER_ELEMENT = re.compile(r"[ \t\r\n]*([,\]])[ \t\r\n]*")


@dataclass
class Elements:
    """A regular array: its sizes as it was nested, and its elements in flat blocks."""

    shape: tuple[int, ...]
    blocks: list[NDArray[np.object_]]

    @staticmethod
    def of(items: list[Any]) -> "Elements":
        # Where lists differ in length, NumPy keeps them as elements.
        array = np.array(items, object)
        flat = array.ravel()
        if list in set(map(type, flat)):
            raise _ragged()
        return Elements(array.shape, [flat])

    def extend(self, more: "Elements") -> None:
        if more.shape[1:] != self.shape[1:]:
            raise _ragged()
        self.shape = (self.shape[0] + more.shape[0], *self.shape[1:])
        self.blocks += more.blocks


def loads(data: bytes, checkpoint: Callable[[], None]) -> Any:
    """As `json.loads`, but a list under the key "data" may come as Elements.

    Calls `checkpoint` between pieces. Raises an InputError for what is not JSON.
    """
    try:
        text = data.decode(json.detect_encoding(data))
        return json.loads(text) if len(text) <= WINDOW else _Reader(text, checkpoint).read()
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not JSON: {error}") from error


def _ragged() -> InputError:
    return InputError("'data' is ragged: its lists differ in length or in depth")


class _Reader:
    def __init__(self, text: str, checkpoint: Callable[[], None]) -> None:
        self._text = text
        self._checkpoint = checkpoint
        self._at = 0
        self._values = 0

    def read(self) -> Any:
        value = self._value(0)
        if self._peek():
            raise self._error("Extra data")
        return value

    def _value(self, depth: int, is_data: bool = False) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES:
            raise InputError(f"the request has more than {_MAX_VALUES} values outside 'data'")
        if self._take("{"):
            members = self._sequence("}", depth, lambda: self._member(depth + 1))
            return dict(members)
        if not self._take("["):
            return self._scalar()
        if is_data:
            return self._data(depth)
        return self._sequence("]", depth, lambda: self._value(depth + 1))

    def _sequence(self, end: str, depth: int, read_one: Callable[[], Any]) -> list[Any]:
        if depth > _MAX_DEPTH:
            raise self._error("Nested too deeply")
        items: list[Any] = []
        while not self._take(end):
            if items and not self._take(","):
                raise self._error(f"Expecting ',' or '{end}'")
            self._checkpoint()
            items.append(read_one())
        return items

    def _member(self, depth: int) -> tuple[str, Any]:
        if self._peek() != '"':
            raise self._error("Expecting a name in double quotes")
        key = self._scalar()
        if not self._take(":"):
            raise self._error("Expecting ':'")
        return key, self._value(depth, key == "data")

    def _data(self, depth: int) -> Elements:
        first, *rest = self._sequence("]", depth, lambda: self._rows(depth)) or [Elements.of([])]
        elements: Elements = first
        for more in rest:
            elements.extend(more)
        return elements

    def _rows(self, depth: int) -> Elements:
        """One or more items of a list of data."""
        first = self._peek()
        if items := self._items_within(self._text[self._at : self._at + WINDOW]):
            return Elements.of(items)
        if first == "{":
            raise InputError("expected the elements of a tensor in 'data', found an object")
        if not self._take("["):
            return Elements.of([self._scalar()])
        row = self._data(depth + 1)
        return Elements((1, *row.shape), row.blocks)

    def _items_within(self, window: str) -> list[Any]:
        """Takes the items that lie whole in the window, up to the end of their list."""
        if not window.startswith("[") and (cut := window.rfind(",")) > 0:
            # This fails if the last comma is inside a string.
            with contextlib.suppress(ValueError):
                flat, end = _decode(f"[{window[:cut]}]")
                self._at += end - len("[]")
                return list(flat)
        items, start, taken = [], 0, 0
        with contextlib.suppress(ValueError):
            while True:
                item, end = _decode(window, start)
                if not (after := _AFTER_ELEMENT.match(window, end)):
                    break
                items.append(item)
                start, taken = after.end(), end
                if after[1] == "]":
                    break
        self._at += taken
        return items

    def _scalar(self) -> Any:
        value, self._at = _decode(self._text, self._at)
        return value

    def _peek(self) -> str:
        if blanks := _BLANKS.match(self._text, self._at):
            self._at = blanks.end()
        return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _error(self, message: str) -> ValueError:
        return json.JSONDecodeError(message, self._text, self._at)
