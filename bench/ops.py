"""Writes one model for each op that does real work, at a size that a real network gives it."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
Array = NDArray[Any]
Case = tuple[str, onnx.ModelProto, dict[str, Array]]


@dataclass(frozen=True)
class Stored:
    """An operand that is in the file. Any other array is an input of the model."""

    array: Array


Operand = Array | Stored | None


def noise(*shape: int, dtype: str = "float32") -> Array:
    return RANDOM.standard_normal(shape).astype(dtype)


def between(low: float, high: float, *shape: int, dtype: str = "float32") -> Array:
    return RANDOM.uniform(low, high, shape).astype(dtype)


def weights(*shape: int) -> Stored:
    return Stored(noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:]))))


def stored(value: float | Sequence[float], dtype: str = "int64") -> Stored:
    return Stored(np.array(value, dtype))


def case(name: str, op: str, *operands: Operand, outputs: int = 1, **attributes: Any) -> Case:
    names = ["" if it is None else f"x{i}" for i, it in enumerate(operands)]
    given = dict(zip(names, operands, strict=True))
    inputs = {key: it for key, it in given.items() if isinstance(it, np.ndarray)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        name,
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for key, it in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(result) for result in results],
        [
            numpy_helper.from_array(it.array, key)
            for key, it in given.items()
            if isinstance(it, Stored)
        ],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
    return name, helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def conv(name: str, x: Array, filters: int, size: int, **attributes: Any) -> Case:
    axes = x.ndim - 2
    filter_shape = (filters, x.shape[1] // attributes.get("group", 1), *[size] * axes)
    pad = size // 2 * attributes.get("dilations", [1])[0]
    operands = (x, weights(*filter_shape), weights(filters))
    return case(f"Conv {name}", "Conv", *operands, pads=[pad] * 2 * axes, **attributes)


def convolutions() -> Iterator[Case]:
    yield conv("3x3", noise(1, 128, 56, 56), 128, 3)
    yield conv("1x1", noise(1, 256, 28, 28), 512, 1)
    yield conv("stem", noise(1, 3, 224, 224), 64, 7, strides=[2, 2])
    yield conv("from one channel", noise(1, 1, 256, 256), 32, 3)
    yield conv("to one channel", noise(1, 32, 256, 256), 1, 3)
    yield conv("of one channel", noise(1, 1, 512, 512), 1, 5)
    yield conv("blur of three channels", noise(1, 3, 512, 512), 3, 5, group=3)
    yield conv("depthwise", noise(1, 144, 56, 56), 144, 3, group=144)
    yield conv("depthwise with a multiplier", noise(1, 32, 112, 112), 64, 3, group=32)
    yield conv("widely dilated", noise(1, 256, 33, 33), 256, 3, dilations=[24, 24])
    yield conv("1D", noise(1, 128, 4000), 128, 7)
    yield conv("3D", noise(1, 32, 16, 28, 28), 64, 3)
    for name, x, shape, stride, group in [
        ("upsampling", noise(1, 128, 64, 64), (128, 64, 4, 4), 2, 1),
        ("to one channel", noise(1, 24, 160, 160), (24, 1, 2, 2), 2, 1),
        ("depthwise", noise(1, 64, 64, 64), (64, 1, 4, 4), 2, 64),
        ("vocoder", noise(1, 256, 400), (256, 128, 16), 8, 1),
        ("inverse STFT", noise(1, 1026, 200), (1026, 1, 1024), 256, 1),
    ]:
        settings: dict[str, Any] = {"strides": [stride] * (x.ndim - 2), "group": group}
        yield case(f"ConvTranspose {name}", "ConvTranspose", x, weights(*shape), **settings)
    yield case("Col2Im", "Col2Im", noise(1, 32 * 9, 62 * 62), stored([64, 64]), stored([3, 3]))


def products() -> Iterator[Case]:
    yield case("MatMul", "MatMul", noise(128, 768), weights(768, 3072))
    yield case("MatMul of one row", "MatMul", noise(1, 2048), weights(2048, 2048))
    yield case("MatMul of heads", "MatMul", noise(12, 197, 64), noise(12, 64, 197))
    doubles = noise(256, 256, dtype="float64"), noise(256, 256, dtype="float64")
    yield case("MatMul float64", "MatMul", *doubles)
    yield case("Einsum", "Einsum", noise(8, 100, 64), noise(8, 400, 64), equation="bqc,bkc->bqk")
    # Seven bits, so that no pair of products saturates in ONNX Runtime without VNNI.
    left = between(0, 255, 128, 768, dtype="uint8")
    right = between(-63, 63, 768, 768, dtype="int8")
    zero = stored(128, "uint8")
    yield case("MatMulInteger", "MatMulInteger", left, Stored(right), zero)
    yield case("MatMulInteger computed", "MatMulInteger", left, right, zero)
    image = between(0, 255, 1, 64, 56, 56, dtype="uint8")
    filters = between(0, 255, 64, 64, 3, 3, dtype="uint8")
    yield case("ConvInteger", "ConvInteger", image, Stored(filters), zero, zero)
    yield case("ConvInteger computed", "ConvInteger", image, filters, zero, zero)


def recurrences() -> Iterator[Case]:
    for name, op, gates, steps, batch, hidden, directions in [
        ("LSTM small", "LSTM", 4, 400, 1, 64, 1),
        ("LSTM bidirectional", "LSTM", 4, 100, 1, 256, 2),
        ("LSTM batch", "LSTM", 4, 50, 16, 256, 1),
        ("LSTM one step", "LSTM", 4, 1, 1, 128, 1),
        ("GRU small", "GRU", 3, 400, 1, 64, 1),
        ("GRU large", "GRU", 3, 100, 1, 512, 1),
        ("RNN", "RNN", 1, 200, 1, 128, 1),
    ]:
        matrix = (directions, gates * hidden, hidden)
        operands = weights(*matrix), weights(*matrix), weights(directions, 2 * gates * hidden)
        settings: dict[str, Any] = {"linear_before_reset": 1} if op == "GRU" else {}
        settings["direction"] = "forward" if directions == 1 else "bidirectional"
        x = noise(steps, batch, hidden)
        yield case(name, op, x, *operands, outputs=2, hidden_size=hidden, **settings)


def resampling() -> Iterator[Case]:
    window: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1] * 4}
    for op in ("MaxPool", "AveragePool"):
        yield case(op, op, noise(1, 64, 112, 112), strides=[2, 2], **window)
        yield case(f"{op} of one channel", op, noise(1, 1, 512, 512), **window)
    yield case("MaxPool of three channels", "MaxPool", noise(1, 3, 512, 512), **window)
    yield case("GlobalAveragePool", "GlobalAveragePool", noise(1, 256, 56, 56))
    resizes: list[tuple[str, Array, list[float], str]] = [
        ("nearest", noise(1, 128, 40, 40), [1, 1, 2, 2], "nearest"),
        ("linear", noise(1, 21, 64, 64), [1, 1, 8, 8], "linear"),
        ("of a photo", noise(1, 3, 720, 1280), [1, 1, 0.5, 0.5], "linear"),
        ("cubic", noise(1, 3, 256, 256), [1, 1, 2, 2], "cubic"),
        ("channels last", noise(1, 256, 256, 3), [1, 2, 2, 1], "linear"),
    ]
    for name, x, scales, mode in resizes:
        yield case(f"Resize {name}", "Resize", x, None, stored(scales, "float32"), mode=mode)
    yield case("GridSample", "GridSample", noise(8, 32, 40, 40), between(-1, 1, 8, 300, 4, 2))
    warp = between(-1, 1, 1, 256, 256, 2)
    yield case("GridSample of a photo", "GridSample", noise(1, 3, 256, 256), warp)
    corners = between(0, 30, 100, 2)
    regions = np.hstack([corners, corners + between(4, 20, 100, 2)])
    operands = noise(1, 256, 50, 50), regions, np.zeros(100, np.int64)
    yield case("RoiAlign", "RoiAlign", *operands, output_height=7, output_width=7, sampling_ratio=2)


def elementwise() -> Iterator[Case]:
    x = noise(1, 128, 3072)
    for op in ("Relu", "Sigmoid", "Tanh", "Gelu", "Erf", "Exp", "Sin", "Cos", "Softplus", "Elu"):
        yield case(op, op, x)
    positive = between(0.1, 10, 1, 128, 3072)
    for op in ("Log", "Sqrt"):
        yield case(op, op, positive)
    yield case("Pow", "Pow", positive, stored(0.3, "float32"))
    yield case("Add", "Add", x, noise(*x.shape))
    yield case("Add int64", "Add", *(between(0, 99, 512, 512, dtype="int64") for _ in range(2)))
    yield case("Mul by channel", "Mul", noise(1, 96, 56, 56), noise(1, 96, 1, 1))
    yield case("Sub channels last", "Sub", noise(1, 512, 512, 3), weights(3))
    yield case("Where", "Where", x > 0, x, noise(*x.shape))
    yield case("Cast from bytes", "Cast", between(0, 255, 1, 640, 640, 3, dtype="uint8"), to=1)
    yield case("Cast to float16", "Cast", x, to=onnx.TensorProto.FLOAT16)
    yield case("DynamicQuantizeLinear", "DynamicQuantizeLinear", x, outputs=3)


def reductions() -> Iterator[Case]:
    yield case("Softmax", "Softmax", noise(12, 197, 197))
    yield case("Softmax over channels", "Softmax", noise(1, 21, 256, 256), axis=1)
    yield case("LayerNorm", "LayerNormalization", noise(512, 768), weights(768), weights(768))
    per_channel = weights(64), weights(64)
    yield case("InstanceNorm", "InstanceNormalization", noise(1, 64, 128, 128), *per_channel)
    yield case("ReduceMean", "ReduceMean", noise(512, 768), stored([1]))
    yield case("ReduceMax over channels", "ReduceMax", noise(1, 80, 8400), stored([1]))
    yield case("ReduceSum of all", "ReduceSum", noise(1024, 1024))
    yield case("ArgMax", "ArgMax", noise(16, 32000), axis=1)
    yield case("ArgMax over channels", "ArgMax", noise(1, 21, 256, 256), axis=1)
    yield case("CumSum", "CumSum", noise(64, 8000), stored(1))
    yield case("CumSum down columns", "CumSum", noise(1, 48000, 9), stored(1))
    yield case("TopK of logits", "TopK", noise(4, 50000), stored([50]), outputs=2)
    yield case("TopK of boxes", "TopK", noise(1, 24000), stored([300]), outputs=2)
    yield case("TopK of experts", "TopK", noise(2048, 64), stored([4]), outputs=2)
    yield case("NonZero", "NonZero", noise(512, 512) > 1)
    corners = between(0, 600, 1, 8400, 2)
    boxes = np.concatenate([corners, corners + between(20, 200, 1, 8400, 2)], axis=2)
    limits = stored([100]), stored([0.5], "float32"), stored([0.25], "float32")
    scores = between(0, 1, 1, 80, 8400) ** 200
    yield case("NonMaxSuppression", "NonMaxSuppression", boxes, scores, *limits)


def movement() -> Iterator[Case]:
    yield case("Transpose", "Transpose", noise(1, 64, 112, 112), perm=[0, 2, 3, 1])
    yield case("Transpose of a photo", "Transpose", noise(1, 640, 640, 3), perm=[0, 3, 1, 2])
    yield case("Concat", "Concat", noise(1, 64, 80, 80), noise(1, 128, 80, 80), axis=1)
    yield case("Pad", "Pad", noise(1, 32, 128, 128), stored([0, 0, 1, 1] * 2), mode="reflect")
    yield case("DepthToSpace", "DepthToSpace", noise(1, 48, 128, 128), blocksize=4, mode="CRD")
    yield case("Gather", "Gather", weights(30000, 384), between(0, 30000, 512, dtype="int64"))
    indices = between(0, 1024, 256, 1024, dtype="int64")
    yield case("GatherElements", "GatherElements", noise(256, 1024), indices, axis=1)
    edges = np.repeat(between(0, 2000, 10000, 1, dtype="int64"), 64, axis=1)
    operands = noise(2000, 64), edges, noise(10000, 64)
    yield case("ScatterElements", "ScatterElements", *operands, reduction="add")
    rows = RANDOM.permutation(4096)[:1024, None]
    yield case("ScatterND", "ScatterND", noise(4096, 128), rows, noise(1024, 128))


def signals() -> Iterator[Case]:
    for size, hop in [(400, 160), (1024, 256)]:
        window = Stored(np.hanning(size).astype(np.float32))
        yield case(f"STFT {size}", "STFT", noise(1, 48000, 1), stored(hop), window, stored(size))
    yield case("DFT", "DFT", noise(256, 512, 2))


def forest(name: str, trees: int, depth: int, rows: int) -> Case:
    """Full trees, in which node n has the children 2n + 1 and 2n + 2."""
    features = 30
    count = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * count), count)
    is_leaf = node >= count // 2
    return case(
        name,
        "TreeEnsembleRegressor",
        noise(rows, features),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=["LEAF" if it else "BRANCH_LEQ" for it in is_leaf],
        nodes_featureids=RANDOM.integers(features, size=node.size),
        nodes_values=noise(node.size),
        nodes_truenodeids=np.where(is_leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(is_leaf, 0, 2 * node + 2),
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=np.zeros_like(node[is_leaf]),
        target_weights=noise(int(is_leaf.sum())),
    )


def forests() -> Iterator[Case]:
    yield forest("Boosted trees", 200, 6, 10_000)
    yield forest("Boosted trees of one row", 200, 6, 1)
    yield forest("Random forest", 50, 11, 10_000)


def cases() -> Iterator[Case]:
    for family in (convolutions, products, recurrences, resampling, elementwise):
        yield from family()
    for family in (reductions, movement, signals, forests):
        yield from family()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets ops/NAME.onnx and ops/NAME.npz")
    folder = parser.parse_args().folder / "ops"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, inputs in cases():
        onnx.save(model, folder / f"{name}.onnx")
        np.savez(folder / f"{name}.npz", allow_pickle=False, **inputs)


if __name__ == "__main__":
    main()
