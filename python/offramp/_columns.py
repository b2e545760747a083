"""Between the columns of a table's batch and a model's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp._errors import InputError


def holds_lists(column: NDArray[Any]) -> bool:
    """Arrow's lists arrive as arrays of objects: an array for each row, and so on inwards."""
    return column.dtype == object and any(isinstance(it, np.ndarray | list) for it in column)


def to_rows(name: str, column: NDArray[Any]) -> list[NDArray[Any]]:
    rows = []
    for number, cell in enumerate(column):
        try:
            rows.append(_dense(cell))
        except ValueError as error:
            raise InputError(f"column '{name}', row {number} of its batch: {error}") from error
    return rows


def group_by_shape(columns: Mapping[str, Sequence[NDArray[Any]]], count: int) -> list[list[int]]:
    """The numbers of the rows that can be stacked in every column."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row in range(count):
        form = tuple((rows[row].shape, rows[row].dtype) for rows in columns.values())
        groups.setdefault(form, []).append(row)
    return list(groups.values())


def to_column(parts: Sequence[NDArray[Any]], groups: Sequence[Sequence[int]]) -> NDArray[Any]:
    """Puts the rows of each group's array back in their places; as objects if shapes differ."""
    count = sum(map(len, groups))
    if len({part.shape[1:] for part in parts}) == 1:
        column = np.empty((count, *parts[0].shape[1:]), parts[0].dtype)
    else:
        column = np.empty(count, object)
    for part, rows in zip(parts, groups, strict=True):
        for row, value in zip(rows, part, strict=True):
            column[row] = value
    return column


def _dense(cell: Any) -> NDArray[Any]:
    if cell is None:
        raise ValueError("expected a value, found null")
    is_nested = isinstance(cell, list) or (isinstance(cell, np.ndarray) and cell.dtype == object)
    if not is_nested or len(cell) == 0:
        return np.asarray(cell, object if isinstance(cell, str | bytes) else None)
    parts = [_dense(item) for item in cell]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("its lists differ in length")
    return np.stack(parts)
