"""Drawn shapes, attributes and opsets, against NumPy or ONNX Runtime.

Each property runs with fixed and with open sizes, and with parameters as constants and as inputs.
"""

import math

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from onnx_models import check, check_node, ints, noise, one_node

quick = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
feeding = st.fixed_dictionaries({"open_sizes": st.booleans(), "fed": st.sampled_from([1, 9])})
small_shapes = arrays.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=5)


def some(draw, count, low, high):
    return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


@st.composite
def windows(draw):
    """Spatial sizes that the window fits, and its attributes."""
    rank = draw(st.integers(1, 3))
    kernel = some(draw, rank, 1, 3)
    window = {"kernel_shape": kernel, "strides": some(draw, rank, 1, 3)}
    if draw(st.booleans()):
        window["pads"] = [draw(st.integers(0, k - 1)) for k in kernel * 2]
        window["dilations"] = some(draw, rank, 1, 2)
    else:
        window["auto_pad"] = one_of(draw, "VALID", "SAME_UPPER", "SAME_LOWER")
        window["strides"] = list(map(min, window["strides"], kernel))
    return [2 * k - 1 + draw(st.integers(0, 4)) for k in kernel], window


@quick
@given(st.data(), windows(), feeding)
def test_conv(data, window, feeding):
    sizes, attributes = window
    batch, groups, inputs, outputs = some(data.draw, 4, 1, 3)
    operands = [
        noise(batch, groups * inputs, *sizes),
        noise(groups * outputs, inputs, *attributes["kernel_shape"]),
        one_of(data.draw, None, noise(groups * outputs)),
    ]
    opset = one_of(data.draw, 10, 11, 22)
    check_node("Conv", operands, opset=opset, group=groups, **attributes, **feeding)


@quick
@given(st.data(), windows(), feeding)
def test_conv_transpose(data, window, feeding):
    sizes, attributes = window
    groups, inputs, outputs = some(data.draw, 3, 1, 3)
    if "pads" in attributes:
        attributes["output_padding"] = [
            data.draw(st.integers(0, s - 1)) for s in attributes["strides"]
        ]
    operands = [
        noise(2, groups * inputs, *sizes),
        noise(groups * inputs, outputs, *attributes["kernel_shape"]),
        noise(groups * outputs),
    ]
    check_node("ConvTranspose", operands, group=groups, **attributes, **feeding)


def pool_by_definition(x, op, kernel_shape, strides, pads, dilations, ceil_mode, **more):
    """One axis at a time; taps in the padding are NaN, and those beyond it are cut off."""
    for axis, (k, stride, dilation) in enumerate(
        zip(kernel_shape, strides, dilations, strict=True)
    ):
        before, after = pads[axis], pads[axis + len(strides)]
        x = np.moveaxis(x, axis + 2, 0)
        fill = 0 if more.get("count_include_pad") else np.nan
        padded = np.pad(x, [(before, after)] + [(0, 0)] * (x.ndim - 1), constant_values=fill)
        extent = (k - 1) * dilation + 1
        count = (math.ceil if ceil_mode else math.floor)((len(padded) - extent) / stride) + 1
        starts = [i * stride for i in range(count) if i * stride < before + len(x)]
        reduce = np.nanmax if op == "MaxPool" else np.nanmean
        rows = [reduce(padded[start : start + extent : dilation], axis=0) for start in starts]
        x = np.moveaxis(np.stack(rows), 0, axis + 2)
    return x


@quick
@given(st.data(), windows(), feeding, st.sampled_from(["MaxPool", "AveragePool"]))
def test_pool(data, window, feeding, op):
    sizes, attributes = window
    x = noise(2, 3, *sizes)
    expected = None
    if op == "AveragePool":
        attributes["count_include_pad"] = one_of(data.draw, 0, 1)
    if "pads" in attributes:
        attributes["ceil_mode"] = one_of(data.draw, 0, 1)
        expected = pool_by_definition(x, op, **attributes)
    check_node(op, [x], expected, opset=one_of(data.draw, 19, 22), **attributes, **feeding)


@quick
@given(st.data(), feeding)
def test_resize(data, feeding):
    draw = data.draw
    sizes = some(draw, 2, 2, 8)
    attributes = {
        "mode": one_of(draw, "nearest", "linear", "cubic"),
        "nearest_mode": one_of(draw, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": one_of(
            draw, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
    }
    # ONNX Runtime rounds coordinates to float32, so nearest ties need exact ratios.
    if attributes["mode"] == "nearest" or draw(st.booleans()):
        scales = [one_of(draw, 0.5, 1, 2, 4) for _ in sizes]
        assume(
            attributes["coordinate_transformation_mode"] != "align_corners"
            or attributes["mode"] != "nearest"
        )
        target = [np.float32([1, 1, *scales])]
    else:
        target = [np.float32([]), ints(1, 2, *some(draw, 2, 1, 12))]
    inputs = [noise(1, 2, *sizes), np.float32([]), *target]
    if len(target) == 2:
        feeding["fed"] = 1
    check_node("Resize", inputs, opset=one_of(draw, 11, 13, 19), **attributes, **feeding)


@quick
@given(st.data(), small_shapes, feeding)
def test_slice(data, shape, feeding):
    extremes = st.sampled_from([-(2**63), -(2**31), 2**31 - 1, 2**63 - 1])
    axes = data.draw(arrays.valid_tuple_axes(len(shape), min_size=1))
    x = noise(*shape)
    parts = [slice(None)] * x.ndim
    rows = []
    for axis in axes:
        start, end = (data.draw(st.integers(-7, 7) | extremes) for _ in range(2))
        step = one_of(data.draw, -3, -2, -1, 1, 2, 3, 2**63 - 1)
        # Going backwards, ONNX clamps a start before the first element to it.
        parts[axis] = slice(max(start, -shape[axis]), end, step)
        rows.append((start, end, axis, step))
    inputs = [x, *np.array(rows, np.int64).T]
    check_node("Slice", inputs, x[tuple(parts)], opset=one_of(data.draw, 11, 13), **feeding)


@quick
@given(st.data(), small_shapes, feeding)
def test_pad(data, shape, feeding):
    mode = one_of(data.draw, "constant", "reflect", "edge", "wrap")
    pads = some(data.draw, 2 * len(shape), -1, 6)
    pairs = list(zip(pads[: len(shape)], pads[len(shape) :], strict=True))
    x = noise(*(size + 3 for size in shape))
    kept = x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)]
    expected = np.pad(kept, np.maximum(pairs, 0), mode)
    check_node("Pad", [x, ints(*pads)], expected, opset=19, mode=mode, **feeding)


@quick
@given(st.data(), arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0), feeding)
def test_broadcasting(data, shapes, feeding):
    functions = {"Add": np.add, "Sub": np.subtract, "Max": np.maximum, "Less": np.less}
    op = one_of(data.draw, *functions)
    dtype = one_of(data.draw, np.float32, np.float64, np.int8, np.int32, np.int64)
    a, b = (np.asarray(noise(*s, seed=i) * 30).astype(dtype) for i, s in enumerate(shapes[0]))
    check_node(op, [a, b], functions[op](a, b), **feeding)


@quick
@given(st.data(), small_shapes, feeding)
def test_reductions(data, shape, feeding):
    functions = {
        "ReduceSum": np.sum,
        "ReduceProd": np.prod,
        "ReduceMax": lambda x, **how: np.max(x, initial=-np.inf, **how),
        "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
        "ReduceLogSumExp": np.logaddexp.reduce,
    }
    op = one_of(data.draw, *functions)
    axes = data.draw(arrays.valid_tuple_axes(len(shape), min_size=1))
    keepdims = data.draw(st.booleans())
    x = noise(*shape)
    expected = functions[op](x, axis=axes, keepdims=keepdims)
    if data.draw(st.booleans()):
        check_node(op, [x], expected, opset=11, axes=axes, keepdims=keepdims, **feeding)
    else:
        check_node(op, [x, ints(*axes)], expected, opset=18, keepdims=keepdims, **feeding)


@quick
@given(st.data(), feeding)
def test_einsum(data, feeding):
    sizes = dict(zip("abcd", some(data.draw, 4, 1, 3), strict=True))
    terms = data.draw(st.lists(st.text("abcd", min_size=1, max_size=3), min_size=1, max_size=3))
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    result = one_of(data.draw, "", "->", "->" + "".join(letters[:2]))
    equation = ",".join(terms) + result
    inputs = [noise(*(sizes[letter] for letter in term), seed=i) for i, term in enumerate(terms)]
    check_node("Einsum", inputs, np.einsum(equation, *inputs), equation=equation, **feeding)


@quick
@given(st.data(), st.sampled_from([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), feeding)
def test_recurrent(data, kind, feeding):
    op, gates = kind
    steps, batch, width, hidden = some(data.draw, 4, 1, 4)
    direction = one_of(data.draw, "forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    optional = [
        noise(count, 2 * gates * hidden),
        np.int32(some(data.draw, batch, 1, steps)),
        noise(count, batch, hidden),
        *([noise(count, batch, hidden, seed=1), noise(count, 3 * hidden)] if op == "LSTM" else []),
    ]
    inputs = [
        noise(steps, batch, width),
        noise(count, gates * hidden, width, seed=1),
        noise(count, gates * hidden, hidden, seed=2),
        *(one_of(data.draw, None, value) for value in optional),
    ]
    more = {"linear_before_reset": one_of(data.draw, 0, 1)} if op == "GRU" else {}
    outputs = 3 if op == "LSTM" else 2
    check(
        *one_node(
            op, inputs, outputs=outputs, direction=direction, hidden_size=hidden, **more, **feeding
        )
    )


def test_grid_sample_takes_nothing_from_the_border_for_points_outside():
    image = np.full((1, 1, 2, 2), np.nan, np.float32)
    grid = np.full((1, 1, 1, 2), 5, np.float32)
    check_node("GridSample", [image, grid], np.zeros((1, 1, 1, 1), np.float32))
