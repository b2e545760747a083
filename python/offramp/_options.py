"""Puts what `load` and the tools are given in the form that the library's options table reads."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from offramp._custom import CustomOp
from offramp._errors import InputError
from offramp._values import dtype_number


@dataclass(frozen=True)
class Limits:
    """Bounds on what a model may ask for.

    `max_nesting` is how deep subgraphs and functions may nest. `max_allocation` is the largest
    single tensor or arena in bytes; None means physical memory, or the cgroup's limit if that is
    less. `max_memory` is the most that the arenas of all runs may hold together; runs that do not
    fit side by side take turns.
    """

    max_nesting: int = 64
    max_allocation: int | None = None
    max_memory: int | None = None


@dataclass(frozen=True)
class Preprocessing:
    """How images become a float input of the form [N, C, ...] or [N, H, W, C].

    They arrive as `dtype`, and as [N, H, W, C] if `channels_last`. With `resize` they may have any
    size: "stretch" scales each axis, "crop" takes the middle, and "letterbox" keeps the proportions
    and fills the rest with `pad`. Scaling is bilinear, as in Pillow, or without `antialias` as in
    OpenCV. `swap_channels` turns RGB into BGR or the reverse. The input is then
    `(image - mean) / std * scale`, with one number or one per channel. All of it runs on the
    device, as part of the graph.
    """

    dtype: DTypeLike = "uint8"
    channels_last: bool = True
    swap_channels: bool = False
    mean: float | Sequence[float] = ()
    scale: float | Sequence[float] = ()
    std: float | Sequence[float] = ()
    resize: Literal["stretch", "crop", "letterbox"] | None = None
    pad: float = 114
    antialias: bool = True


def settings(
    *,
    devices: str | Sequence[str] = "auto",
    fallback: str = "warn",
    precision: str = "fp32",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    optimize: bool = True,
    options: Mapping[str, bool | int | float | str] | None = None,
    limits: Limits | None = None,
    preprocess: Mapping[str, Preprocessing] | None = None,
    disable: Sequence[str] = (),
    keep_fp32: Sequence[str] = (),
    keep_on_cpu: Sequence[str] = (),
    custom_ops: Sequence[CustomOp] = (),
) -> dict[str, Any]:
    table = {
        "devices": devices.split(",") if isinstance(devices, str) else _names("devices", devices),
        "fallback": str(fallback),
        "precision": str(precision),
        "threads": None if threads is None else whole("threads", threads, 1, 2**31),
        "outputs": None if outputs is None else _names("outputs", outputs),
        "shapes": shapes,
        "optimize": bool(optimize),
        "options": options,
        "limits": limits,
        "preprocess": preprocess,
        "disable": disable or None,
        "keep_fp32": keep_fp32 or None,
        "keep_on_cpu": keep_on_cpu or None,
    }
    return {"table": _plain(table), "custom_ops": _custom_ops(custom_ops)}


def path_bytes(what: str, path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{what}: expected a path, found {type(path).__name__}")
    return os.fsencode(path)


def whole(what: str, value: Any, least: int, beyond: int) -> int:
    if not hasattr(value, "__index__") or not least <= operator.index(value) < beyond:
        raise InputError(f"{what}: expected a whole number from {least} up, found {value!r}")
    return operator.index(value)


def _names(what: str, names: Any) -> list[str]:
    listed = [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{what}: expected one or more names, found {names!r}")
    return listed


def _plain(value: Any) -> Any:
    """Turns a value into what JSON could hold, for the library's table of options to check."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Preprocessing):
        value = vars(value) | {
            "dtype": _dtype_name(value.dtype),
            "channels_last": bool(value.channels_last),
            "swap_channels": bool(value.swap_channels),
            "antialias": bool(value.antialias),
        }
    if isinstance(value, Limits):
        value = vars(value)
    if value is None or isinstance(value, str | bool | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if hasattr(value, "__iter__"):
        return [_plain(item) for item in value]
    if hasattr(value, "__index__"):
        return operator.index(value)
    return float(value) if hasattr(value, "__float__") else str(value)


def _dtype_name(dtype: DTypeLike) -> str:
    dtype_number(dtype)  # Refuses what ONNX does not have.
    return np.dtype(dtype).name


def _custom_ops(given: Any) -> list[Any]:
    ops = list(given) if hasattr(given, "__iter__") else [given]
    if not all(isinstance(op, CustomOp) for op in ops):
        raise InputError(f"custom_ops: expected a list of CustomOp, found {given!r}")
    return [op._core for op in ops]
