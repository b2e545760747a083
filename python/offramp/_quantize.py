"""Post-training quantisation to 8 bits."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import DTypeLike

from offramp import _core
from offramp._errors import InputError
from offramp._load import ModelSource, source_of
from offramp._options import path_bytes, settings, whole
from offramp._reports import NodeName, _Report, to_report
from offramp._values import dtype_number, encode_all

# In the order of CalibrationMethod.
_METHODS = ("histogram", "minmax", "auto")


@dataclass(frozen=True, repr=False)
class QuantizeReport(_Report):
    """What quantising gained and lost; print it to read it.

    Errors are relative: the root mean square of the differences from the float model, over that of
    its values. `error` is that of the worst output, or of the worst part of one whose parts differ
    widely in size. It and the times are measured on the first sixteen samples, and are None without
    any. `layers` has the worst first. `skipped` is what the calibration folder holds besides.
    """

    @dataclass(frozen=True)
    class Layer:
        """`error` is of its own result, given exact inputs; without samples, of its weights."""

        node: NodeName
        error: float
        quantized: bool

    samples: int
    float_bytes: int
    quantized_bytes: int
    float_seconds: float | None
    quantized_seconds: float | None
    error: float | None
    layers: list[Layer]
    skipped: list[str]


def quantize(
    model: ModelSource,
    output: str | os.PathLike[str],
    calibration: str | os.PathLike[str] | Iterable[Any] | None = None,
    *,
    dynamic: bool = False,
    method: Literal["auto", "histogram", "minmax"] = "auto",
    per_channel: bool = True,
    weight_bits: int | None = None,
    input_dtype: DTypeLike = "float32",
    output_dtype: DTypeLike = "float32",
    max_error: float | None = None,
    exclude: str | Iterable[str] = (),
    **options: Any,
) -> QuantizeReport:
    """Writes the model with 8-bit weights and activations, as standard ONNX.

    Args:
        calibration: A folder of .npz, .npy or image files; or any iterable of samples, each a
            dict as for `Model.run` or the array of a model's only input. It is read once.
        dynamic: Each run finds its own ranges, so no samples are needed. It suits transformers,
            and leaves convolutions alone.
        method: "histogram" clips a value's range where that loses least; "minmax" never does;
            "auto" takes whichever gives the smaller output error.
        per_channel: Whether weights get a scale for each output channel, or one for the tensor.
        weight_bits: 7 or 8. By default 7, since other runtimes' sums of 8-bit weights saturate on
            x86 processors without VNNI; but 8 for depthwise convolutions, whose sums do not.
            Or 4, which needs no samples: matrices and tables are written in blocks of 32, with
            ONNX Runtime's operators for them.
        input_dtype: What float32 inputs become: "float32", "int8" or "uint8".
        output_dtype: Likewise for outputs.
        max_error: Layers stay in float, the worst first, until the error is no more than this.
        exclude: The names or op types of nodes that stay in float.
        options: As for `load`, but `preprocess` applies only to the samples.
    """
    if method not in _METHODS:
        raise InputError(f"method: expected 'auto', 'histogram' or 'minmax', found {method!r}")
    excluded = list(exclude) if isinstance(exclude, Iterable) else [exclude]
    if not all(isinstance(it, str) for it in excluded):
        raise InputError(f"exclude: expected names of nodes or op types, found {exclude!r}")
    if max_error is not None and not hasattr(max_error, "__float__"):
        raise InputError(f"max_error: expected a number, found {max_error!r}")
    quantizing = {
        "dynamic": bool(dynamic),
        "method": _METHODS.index(method),
        "per_channel": bool(per_channel),
        "weight_bits": None if weight_bits is None else whole("weight_bits", weight_bits, 0, 2**31),
        "exclude": [exclude] if isinstance(exclude, str) else excluded,
        "input_dtype": dtype_number(input_dtype),
        "output_dtype": dtype_number(output_dtype),
        "max_error": None if max_error is None else float(max_error),
    }
    path = path_bytes("output", output)
    samples = _samples(calibration)
    report = _core.quantize(source_of(model), path, samples, quantizing, settings(**options))
    return to_report(QuantizeReport, report)


def _samples(calibration: Any) -> bytes | Callable[[], dict[str, Any] | None] | None:
    if calibration is None:
        return None
    if isinstance(calibration, str | os.PathLike):
        return os.fsencode(calibration)
    if not hasattr(calibration, "__iter__"):
        raise InputError(
            f"calibration: expected a folder or samples, found {type(calibration).__name__}"
        )
    numbered = enumerate([calibration] if isinstance(calibration, Mapping) else calibration)

    def read() -> dict[str, Any] | None:
        for number, sample in numbered:
            try:
                return encode_all(sample if isinstance(sample, Mapping) else {"": sample}, {})
            except InputError as error:
                raise InputError(f"calibration sample {number}: {error}") from error
        return None

    return read
