import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from offramp import _core
from offramp._errors import InputError
from offramp._model import Model


@dataclass(frozen=True)
class Limits:
    """Bounds on what a model file may ask for, set above what real models need.

    `max_nesting` is how deep subgraphs and functions may nest. `max_allocation` is the largest
    single tensor or arena in bytes; None means the machine's physical memory.
    """

    max_nesting: int = 64
    max_allocation: int | None = None


def load(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview,
    devices: str | Sequence[str] = "auto",
    fallback: Literal["allow", "warn", "forbid"] = "warn",
    precision: Literal["fp32", "tf32", "fp16", "bf16"] = "fp32",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    optimize: bool = True,
    options: Mapping[str, bool | int | float | str] | None = None,
    limits: Limits | None = None,
) -> Model:
    """Loads an ONNX model from a path or from bytes, and places it on devices.

    Args:
        model: A file is mapped, and must not change while the model is in use.
        devices: In order of preference. The CPU is always the last resort.
        fallback: What happens when the named devices all decline a node.
        precision: The lowest in which a device may compute. Inputs and outputs keep their types.
        threads: CPU threads for one run. The default is the cores this process may really use.
        outputs: Any named values, inner ones too. Only what they need is run.
        shapes: Pins the open dimensions of inputs.
        optimize: False runs the graph as the file has it.
        options: Per-device settings, such as {"cpu.winograd": False}.
        limits: Bounds on nesting and allocation.
    """
    limits = limits or Limits()
    settings = {
        "devices": devices.split(",") if isinstance(devices, str) else _names("devices", devices),
        "fallback": str(fallback),
        "precision": str(precision),
        "threads": 0 if threads is None else _whole("threads", threads, 1, 2**31),
        "outputs": [] if outputs is None else _names("outputs", outputs),
        "shapes": {str(name): _shape(name, shape) for name, shape in (shapes or {}).items()},
        "optimize": bool(optimize),
        "options": {str(key): _setting(value) for key, value in (options or {}).items()},
        "max_nesting": _whole("max_nesting", limits.max_nesting, 0, 2**31),
        "max_allocation": _whole("max_allocation", limits.max_allocation or 0, 0, 2**63),
    }
    if isinstance(model, bytes | bytearray | memoryview):
        return Model(_core.load_bytes(bytes(model), settings))
    if isinstance(model, str | os.PathLike):
        return Model(_core.load_file(os.fsencode(model), settings))
    hint = "; pass model.SerializeToString()" if hasattr(model, "SerializeToString") else ""
    raise InputError(f"model: expected a path or bytes, found {type(model).__name__}{hint}")


def _names(what: str, names: Any) -> list[str]:
    listed = [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise InputError(f"{what}: expected one or more names, found {names!r}")
    return listed


def _whole(what: str, value: Any, least: int, beyond: int) -> int:
    if not hasattr(value, "__index__") or not least <= operator.index(value) < beyond:
        raise InputError(f"{what}: expected a whole number from {least} up, found {value!r}")
    return operator.index(value)


def _shape(name: str, shape: Any) -> list[int]:
    if not hasattr(shape, "__iter__"):
        raise InputError(f"the shape of '{name}': expected a tuple of sizes, found {shape!r}")
    return [_whole(f"the shape of '{name}'", size, 0, 2**63) for size in shape]


def _setting(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
