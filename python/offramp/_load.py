import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from offramp import _core
from offramp._custom import CustomOp
from offramp._errors import InputError
from offramp._graph import Graph
from offramp._model import Model
from offramp._options import Limits, Preprocessing, settings

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Graph


def load(
    model: ModelSource,
    devices: str | Sequence[str] = "auto",
    fallback: Literal["allow", "warn", "forbid"] = "warn",
    precision: Literal["fp32", "tf32", "fp16", "bf16"] = "fp32",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    optimize: bool = True,
    options: Mapping[str, bool | int | float | str] | None = None,
    *,
    limits: Limits | None = None,
    preprocess: Mapping[str, Preprocessing] | None = None,
    disable: Sequence[str] = (),
    keep_fp32: Sequence[str] = (),
    keep_on_cpu: Sequence[str] = (),
    custom_ops: Sequence[CustomOp] = (),
) -> Model:
    """Loads an ONNX or TFLite model (a path or bytes) or a Graph, and places it on devices.

    Args:
        model: Once this returns, nothing done to the model's files affects a run.
        devices: In order of preference. The CPU is always the last resort.
        fallback: What happens when the named devices all decline a node.
        precision: The lowest in which a device may compute. Inputs and outputs keep their types.
        threads: CPU threads for one run. The default is the cores this process may really use.
        outputs: Any named values, inner ones too. Only what they need is run.
        shapes: Pins the open dimensions of inputs.
        optimize: False runs the graph as the file has it.
        options: Per-device settings, such as {"cpu.winograd": False}.
        limits: Bounds on nesting and memory.
        preprocess: Makes inputs take images.
        disable: Passes to skip; and "fusion", which makes every node run on its own.
        keep_fp32: Names of nodes, or op types, that `precision` does not apply to.
        keep_on_cpu: Names of nodes, or op types, that run on the CPU. That is no fallback.
        custom_ops: Ops of your own that the model uses.
    """
    given = settings(
        devices=devices,
        fallback=fallback,
        precision=precision,
        threads=threads,
        outputs=outputs,
        shapes=shapes,
        optimize=optimize,
        options=options,
        limits=limits,
        preprocess=preprocess,
        disable=disable,
        keep_fp32=keep_fp32,
        keep_on_cpu=keep_on_cpu,
        custom_ops=custom_ops,
    )
    return Model(_core.load(source_of(model), given))


def source_of(model: ModelSource) -> Any:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, str | os.PathLike):
        return (os.fsencode(model),)
    if isinstance(model, Graph):
        # Another thread may add to the graph while the GIL is released.
        return model._core.copy()
    hint = "; pass model.SerializeToString()" if hasattr(model, "SerializeToString") else ""
    raise InputError(f"model: expected a path or bytes, found {type(model).__name__}{hint}")
