"""Col2Im adds each element into one place, and so NaN goes nowhere else."""

import numpy as np
import pytest
from onnx_models import ints, noise, one_node

import offramp


def added_back(columns, image, block, strides, dilations, pads):
    """`columns` is [N, C, *block, *positions]."""
    rank = len(image)
    padded = [size + pads[i] + pads[rank + i] for i, size in enumerate(image)]
    out = np.zeros((*columns.shape[:2], *padded), np.float64)
    for at in np.ndindex(*columns.shape[2:]):
        place = [at[i] * dilations[i] + at[rank + i] * strides[i] for i in range(rank)]
        out[(..., *place)] += columns[(..., *at)]
    return out[(..., *(slice(pads[i], pads[i] + size) for i, size in enumerate(image)))]


@pytest.mark.parametrize(
    ("device", "is_open"), [("cpu", False), ("cpu", True), ("reference", False)]
)
@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([40], [16], [4], [1], [0, 0]),
        ([23], [7], [3], [1], [2, 1]),
        ([9, 8], [2, 2], [3, 4], [1, 1], [0, 0, 0, 0]),
        ([7, 9], [3, 2], [2, 1], [2, 3], [1, 0, 2, 1]),
        ([4, 5, 3], [2, 3, 1], [1, 2, 1], [1, 1, 1], [0, 1, 0, 1, 0, 0]),
    ],
)
def test_values_that_are_not_finite_stay_in_place(
    image, block, strides, dilations, pads, device, is_open
):
    positions = [
        (size + pads[i] + pads[len(image) + i] - (block[i] - 1) * dilations[i] - 1) // strides[i]
        + 1
        for i, size in enumerate(image)
    ]
    columns = noise(2, 3, *block, *positions)
    columns.flat[[columns.size // 3, columns.size // 2, -2]] = [np.nan, np.inf, -np.inf]
    inputs = [columns.reshape(2, -1, np.prod(positions)), ints(*image), ints(*block)]
    model, feeds = one_node(
        "Col2Im", inputs, open_sizes=is_open, strides=strides, dilations=dilations, pads=pads
    )
    (found,) = offramp.load(model.SerializeToString(), device).run(feeds).values()
    expected = added_back(columns, image, block, strides, dilations, pads)
    np.testing.assert_allclose(found, expected, atol=1e-5)
