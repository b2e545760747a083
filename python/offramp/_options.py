"""Checks what `load` and the tools are given, and puts it in the binding's neutral form."""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
    """How images become a float input whose first two axes are the batch and the channels.

    They arrive as `dtype`, and as [N, H, W, C] if `channels_last`. `swap_channels` turns RGB into
    BGR or the reverse. The input is then `(image - mean) * scale`, with one number or one per
    channel. All of it runs on the device, as part of the graph.
    """

    dtype: DTypeLike = "uint8"
    channels_last: bool = True
    swap_channels: bool = False
    mean: float | Sequence[float] = ()
    scale: float | Sequence[float] = ()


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
    limits = limits or Limits()
    return {
        "devices": devices.split(",") if isinstance(devices, str) else _names("devices", devices),
        "fallback": str(fallback),
        "precision": str(precision),
        "threads": 0 if threads is None else whole("threads", threads, 1, 2**31),
        "outputs": [] if outputs is None else _names("outputs", outputs),
        "shapes": {str(name): _shape(name, shape) for name, shape in (shapes or {}).items()},
        "optimize": bool(optimize),
        "options": {str(key): _setting(value) for key, value in (options or {}).items()},
        "max_nesting": whole("max_nesting", limits.max_nesting, 0, 2**31),
        "max_allocation": whole("max_allocation", limits.max_allocation or 0, 0, 2**63),
        "max_memory": whole("max_memory", limits.max_memory or 0, 0, 2**63),
        "preprocess": _preprocessing(preprocess or {}),
        "disable": _names("disable", disable) if disable else [],
        "keep_fp32": _names("keep_fp32", keep_fp32) if keep_fp32 else [],
        "keep_on_cpu": _names("keep_on_cpu", keep_on_cpu) if keep_on_cpu else [],
        "custom_ops": _custom_ops(custom_ops),
    }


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


def _shape(name: str, shape: Any) -> list[int]:
    if not hasattr(shape, "__iter__"):
        raise InputError(f"the shape of '{name}': expected a tuple of sizes, found {shape!r}")
    return [whole(f"the shape of '{name}'", size, 0, 2**63) for size in shape]


def _setting(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _numbers(what: str, value: Any) -> list[float]:
    try:
        return [float(number) for number in (value if hasattr(value, "__iter__") else [value])]
    except (TypeError, ValueError) as error:
        raise InputError(f"{what}: expected one or more numbers, found {value!r}") from error


def _preprocessing(given: Any) -> dict[str, tuple[Any, ...]]:
    if not isinstance(given, Mapping) or not all(
        isinstance(steps, Preprocessing) for steps in given.values()
    ):
        raise InputError(f"preprocess: expected a dict of name to Preprocessing, found {given!r}")
    return {
        str(name): (
            dtype_number(steps.dtype),
            bool(steps.channels_last),
            bool(steps.swap_channels),
            _numbers("mean", steps.mean),
            _numbers("scale", steps.scale),
        )
        for name, steps in given.items()
    }


def _custom_ops(given: Any) -> list[Any]:
    ops = list(given) if hasattr(given, "__iter__") else [given]
    if not all(isinstance(op, CustomOp) for op in ops):
        raise InputError(f"custom_ops: expected a list of CustomOp, found {given!r}")
    return [op._core for op in ops]
