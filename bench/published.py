"""Makes, with ONNX Runtime's own tools, the forms in which model hubs publish a model."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxruntime
from engines import Arrays
from onnxruntime import quantization

# Writes a form of the float32 model at the first path to the second, given one input.
Converter = Callable[[Path, Path, Arrays], None]


def has_convolutions_only(path: Path) -> bool:
    return all(node.op_type != "MatMul" for node in onnx.load(path).graph.node)


def to_fp16(source: Path, target: Path, _inputs: Arrays) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.save_model_to_file(str(target))


class OneSample(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Arrays) -> None:
        self._samples = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


def to_int8(source: Path, target: Path, inputs: Arrays) -> None:
    """Weights get seven bits, without which ONNX Runtime saturates where there is no VNNI."""
    settings = {"per_channel": True, "reduce_range": True}
    if has_convolutions_only(source):
        unsigned = quantization.QuantType.QUInt8
        sample = OneSample(inputs)
        quantization.quantize_static(source, target, sample, activation_type=unsigned, **settings)
    else:
        untyped = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantization.quantize_dynamic(
            source, target, ["MatMul", "Attention"], extra_options=untyped, **settings
        )


def to_4_bits(source: Path, target: Path, _inputs: Arrays) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def to_optimized(source: Path, target: Path, inputs: Arrays) -> None:
    """A text encoder gets the fusions for transformers, as optimum's files have them."""
    from onnxruntime.transformers.optimizer import optimize_model

    is_text = "input_ids" in inputs
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        levels.ORT_ENABLE_BASIC if is_text else levels.ORT_ENABLE_EXTENDED
    )
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    if is_text:
        optimize_model(str(target), "bert", opt_level=0).save_model_to_file(str(target))


# Each form, and the one that it is made from.
FORMS: dict[str, tuple[Converter, str | None]] = {
    "fp16": (to_fp16, None),
    "int8": (to_int8, None),
    "4-bit": (to_4_bits, None),
    "4-bit with fp16": (to_fp16, "4-bit"),
    "optimised": (to_optimized, None),
    "optimised and int8": (to_int8, "optimised"),
}


def forms_of(model: Path, inputs: Arrays, folder: Path) -> dict[str, Path]:
    """Makes those that `folder` lacks. Only matrix products have a 4-bit form."""
    logging.disable(logging.WARNING)
    folder.mkdir(exist_ok=True)
    paths: dict[str, Path] = {}
    for form, recipe in FORMS.items():
        convert, base = recipe
        if "4-bit" in form and has_convolutions_only(model):
            continue
        if base == "optimised" and has_convolutions_only(model):
            # The quantiser knows no fused convolutions, so it must go first.
            convert, base = to_optimized, "int8"
        paths[form] = folder / f"{model.stem} {form}.onnx"
        if not paths[form].exists():
            partial = folder / "partial.onnx"
            convert(paths[base] if base else model, partial, inputs)
            partial.replace(paths[form])
    return paths
