"""Ops whose meaning changed between versions keep the meaning of the model's opset."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import check, check_node, ints, noise, one_node

X = noise(2, 3, 4)
IMAGE = noise(1, 2, 3, 4)
FLAT = np.exp(X.reshape(2, 12))
FLAT_SOFTMAX = (FLAT / FLAT.sum(1, keepdims=True)).reshape(X.shape)
DOUBLED = IMAGE.repeat(2, axis=2).repeat(2, axis=3)
PADDED = np.pad(X, [(0, 1), (1, 0), (2, 0)], constant_values=5)
PADS = [0, 1, 2, 1, 0, 0]
ROW = noise(3)
COLUMN = ROW[:, None]

CASES = [
    ("Softmax", 1, [X], {}, FLAT_SOFTMAX),
    ("Softmax", 11, [X], {"axis": -2}, FLAT_SOFTMAX),
    ("Softmax", 13, [X], {}, np.exp(X) / np.exp(X).sum(-1, keepdims=True)),
    ("LogSoftmax", 11, [X], {}, np.log(FLAT_SOFTMAX)),
    ("Hardmax", 11, [X], {}, (X.max((1, 2), keepdims=True) == X).astype(np.float32)),
    ("Upsample", 1, [IMAGE], {"height_scale": 2.0, "width_scale": 2.0}, DOUBLED),
    ("Upsample", 7, [IMAGE], {"scales": [1.0, 1.0, 2.0, 2.0]}, DOUBLED),
    ("Upsample", 9, [IMAGE, np.float32([1, 1, 2, 2])], {}, DOUBLED),
    ("Pad", 1, [X], {"paddings": PADS, "value": 5.0}, PADDED),
    ("Pad", 2, [X], {"pads": PADS, "value": 5.0}, PADDED),
    ("Pad", 11, [X, ints(*PADS), np.float32(5)], {}, PADDED),
    ("Clip", 1, [X], {"min": -0.5, "max": 0.25}, X.clip(-0.5, 0.25)),
    ("Clip", 6, [X], {"max": 0.25}, X.clip(None, 0.25)),
    ("Clip", 11, [X, None, np.float32(0.25)], {}, X.clip(None, 0.25)),
    ("Clip", 12, [ints(2**62, 0), np.int64(2**61 + 1)], {}, ints(2**62, 2**61 + 1)),
    ("Slice", 1, [X], {"starts": [1, -3], "ends": [9, -1], "axes": [0, 2]}, X[1:, :, -3:-1]),
    ("Slice", 10, [X, ints(1), ints(9)], {}, X[1:]),
    ("Squeeze", 1, [X[:1, :1]], {"axes": [1]}, X[:1, 0]),
    ("Squeeze", 11, [X[:1, :1]], {}, X[0, 0]),
    ("Unsqueeze", 11, [X], {"axes": [-1, 0]}, X[None, ..., None]),
    ("ReduceSum", 1, [X], {"axes": [0, 2], "keepdims": 0}, X.sum((0, 2))),
    ("ReduceSum", 13, [X, ints()], {"noop_with_empty_axes": 1}, X),
    ("ReduceMax", 13, [X], {"axes": [-1]}, X.max(-1, keepdims=True)),
    ("Add", 1, [X, ROW], {"broadcast": 1, "axis": 1}, X + COLUMN),
    ("Mul", 6, [X, X[0]], {"broadcast": 1}, X * X[0]),
    ("Greater", 1, [X, ROW], {"broadcast": 1, "axis": 1}, X > COLUMN),
    ("PRelu", 6, [X, ROW], {}, np.where(X < 0, X * COLUMN, X)),
    ("Reshape", 1, [X], {"shape": [0, -1]}, X.reshape(2, 12)),
    ("Concat", 1, [X, X], {}, np.concatenate([X, X], 1)),
    ("Cast", 1, [X], {"to": "DOUBLE"}, X.astype(np.float64)),
    ("Cast", 6, [X], {"to": TensorProto.INT32}, X.astype(np.int32)),
    ("Tile", 1, [X, np.float32(2), np.float32(1)], {}, np.tile(X, (1, 2, 1))),
    ("TopK", 1, [X], {"k": 2}, -np.sort(-X)[..., :2]),
    ("Dropout", 7, [X], {"ratio": 0.9}, X),
]


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "expected"),
    CASES,
    ids=[f"{c[0]}-{c[1]}" for c in CASES],
)
def test_meaning(op, opset, inputs, attributes, expected):
    check_node(op, inputs, expected, opset=opset, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op", "opset", "scales"),
    [("Upsample", 9, [2.5, 1.5]), ("Resize", 10, [2.5, 1.5]), ("Resize", 10, [0.6, 0.75])],
)
def test_old_resizing(op, opset, scales, mode):
    check_node(op, [noise(1, 2, 7, 9), np.float32([1, 1, *scales])], opset=opset, mode=mode)


def test_split_by_attribute():
    model, feeds = one_node("Split", [X], opset=2, outputs=2, axis=2, split=[1, 3])
    check(model, feeds, [X[..., :1], X[..., 1:]])


def test_roi_align_had_no_half_pixel_shift():
    inputs = [noise(2, 2, 8, 8), np.float32([[1, 0.5, 6, 7], [2, 2, 2.2, 2.1]]), ints(1, 0)]
    check_node("RoiAlign", inputs, opset=10, output_height=2, output_width=3)


def test_batch_normalization_per_position():
    scale, bias, mean, variance = (np.abs(noise(3, 4, seed=i)) for i in range(4))
    expected = (X - mean) / np.sqrt(variance + 1e-5) * scale + bias
    check_node("BatchNormalization", [X, scale, bias, mean, variance], expected, opset=7, spatial=0)


def test_pools_that_the_suite_leaves_out():
    x = noise(2, 2, 8, 8)
    regions = np.float32([[1, 0, 2, 13, 9], [0, 4, 4, 30, 5]])
    check_node("MaxRoiPool", [x, regions], opset=9, pooled_shape=[2, 3], spatial_scale=0.5)
    check_node("GlobalLpPool", [x], opset=9, p=3)


@pytest.mark.parametrize("opset", [7, 9])
def test_batch_norm_trains_when_it_gives_statistics(opset):
    parameters = [noise(3, seed=i) for i in range(3)] + [np.float32([1, 2, 3])]
    check_node("BatchNormalization", [noise(2, 3, 4), *parameters], opset=opset, outputs=5)
