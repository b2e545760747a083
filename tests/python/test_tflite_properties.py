"""TFLite ops with drawn shapes and options, against LiteRT."""

import math

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from tflite_models import (
    FUSED,
    SAME,
    VALID,
    Fed,
    OpResolverType,
    Quantized,
    Variable,
    check,
    check_op,
    integers,
    ints,
    noise,
    one_op,
    options,
    serialize,
)

import offramp

quick = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
clamps = st.sampled_from([FUSED[name] for name in ("none", "relu", "relu_n1_to_1", "relu6")])
paddings = st.sampled_from([SAME, VALID])
storage = st.sampled_from([np.float32, np.int8, np.uint8])
REFERENCE = OpResolverType.BUILTIN_REF


def some(draw, count, low, high):
    return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


def shapes(least_rank=1, most_rank=4):
    return st.lists(st.integers(1, 5), min_size=least_rank, max_size=most_rank)


def activations(dtype, *shape, scale=0.05, seed=0):
    if dtype == np.float32:
        return noise(*shape, seed=seed)
    return Quantized(integers(dtype, *shape, seed=seed), scale, 7 if dtype == np.int8 else 120)


def result_like(x, scale=None):
    if not isinstance(x, Quantized):
        return x.dtype.name
    return Quantized(x.stored.dtype.name, scale or x.scale, x.zero_point - (3 if scale else 0))


def layer(x, shape, axis, per_channel=True):
    """Weights of `shape` for the activations `x`, and a bias."""
    if not isinstance(x, Quantized):
        return noise(*shape, seed=1), noise(shape[axis], seed=2)
    if x.stored.dtype == np.uint8:
        weights = Quantized(integers(np.uint8, *shape, seed=1), 0.002, 131)
    else:
        scales = np.linspace(0.001, 0.003, shape[axis]) if per_channel else 0.002
        weights = Quantized(integers(np.int8, *shape, low=-127, seed=1), scales, 0, axis)
    bias = integers(np.int32, shape[axis], low=-9999, high=9999)
    return weights, Quantized(bias, np.float32(weights.scale) * np.float32(x.scale))


@quick
@given(st.data(), storage, paddings, clamps, st.booleans(), st.booleans())
def test_convolutions(data, dtype, padding, fused, is_depthwise, open_sizes):
    batch, depth, outputs, height, width, stride_h, stride_w = some(data.draw, 7, 1, 3)
    dilation_h, dilation_w, groups = some(data.draw, 3, 1, 2)
    sizes = [2 * k - 1 + data.draw(st.integers(0, 5)) for k in (height, width)]
    fields = {"padding": padding, "fusedActivationFunction": fused}
    fields |= {"strideH": stride_h, "strideW": stride_w}
    fields |= {"dilationHFactor": dilation_h, "dilationWFactor": dilation_w}
    if is_depthwise:
        x = activations(dtype, batch, *sizes, depth)
        operands = layer(x, (1, height, width, depth * outputs), 3)
        name, table = "DEPTHWISE_CONV_2D", options("DepthwiseConv2D", **fields)
        table.depthMultiplier = outputs
    else:
        x = activations(dtype, batch, *sizes, depth * groups)
        operands = layer(x, (outputs * groups, height, width, depth), 0)
        name, table = "CONV_2D", options("Conv2D", **fields)
    check_op(
        name, [x, *operands], result_like(x, 0.04), table, open_sizes, steps=1, kernels=REFERENCE
    )


@quick
@given(st.data(), storage, paddings, clamps, st.booleans())
def test_transposed_convolution(data, dtype, padding, fused, has_bias):
    batch, depth, outputs, *strides = some(data.draw, 5, 1, 3)
    kernel = some(data.draw, 2, 1, 4)
    sizes = [k + data.draw(st.integers(0, 6)) for k in kernel]
    reached = [n - (k - 1 if padding == VALID else 0) for n, k in zip(sizes, kernel, strict=True)]
    x = activations(
        dtype, batch, *(math.ceil(n / s) for n, s in zip(reached, strides, strict=True)), depth
    )
    weights, bias = layer(x, (outputs, *kernel, depth), 0)
    operands = [ints(batch, *sizes, outputs), weights, Fed(x), *([bias] if has_bias else [])]
    table = options("TransposeConv", padding=padding, fusedActivationFunction=fused)
    table.strideH, table.strideW = strides
    check_op("TRANSPOSE_CONV", operands, result_like(x, 0.04), table, steps=1, kernels=REFERENCE)


@quick
@given(st.data(), paddings, clamps, st.booleans())
def test_convolutions_of_volumes(data, padding, fused, is_transposed):
    kernel, strides, dilations = (some(data.draw, 3, 1, most) for most in (3, 2, 2))
    sizes = [2 * k - 1 + data.draw(st.integers(0, 2)) for k in kernel]
    table = options("Conv3D", padding=padding, fusedActivationFunction=fused)
    table.strideD, table.strideH, table.strideW = strides
    table.dilationDFactor, table.dilationHFactor, table.dilationWFactor = dilations
    if not is_transposed:
        operands = [noise(2, *sizes, 2), noise(*kernel, 2, 3), noise(3)]
        check_op("CONV_3D", operands, settings=table, kernels=REFERENCE)
        return
    lost = (np.array(kernel) - 1) * dilations * (padding == VALID)
    x = noise(2, *np.ceil((sizes - lost) / strides).astype(int), 2)
    operands = [ints(2, *sizes, 3), noise(*kernel, 3, 2), Fed(x), noise(3)]
    check_op("CONV_3D_TRANSPOSE", operands, settings=table, kernels=REFERENCE)


@quick
@given(
    st.data(), storage, paddings, clamps, st.sampled_from(["MAX", "AVERAGE", "L2"]), st.booleans()
)
def test_pools(data, dtype, padding, fused, kind, open_sizes):
    table = options("Pool2D", padding=padding, fusedActivationFunction=fused)
    table.filterHeight, table.filterWidth, table.strideH, table.strideW = some(data.draw, 4, 1, 4)
    sizes = [k + data.draw(st.integers(0, 4)) for k in (table.filterHeight, table.filterWidth)]
    x = activations(np.float32 if kind == "L2" else dtype, 2, *sizes, 3)
    check_op(f"{kind}_POOL_2D", [x], result_like(x), table, open_sizes, steps=int(kind != "MAX"))


@quick
@given(shapes(1, 3), storage, clamps, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_fully_connected(rows, dtype, fused, keeps_axes, has_bias, per_channel, open_sizes):
    x = activations(dtype, *rows, 6)
    weights, bias = layer(x, (5, 6 if keeps_axes else 3), 0, per_channel)
    table = options("FullyConnected", fusedActivationFunction=fused, keepNumDims=keeps_axes)
    operands = [x, weights, bias if has_bias else None]
    check_op("FULLY_CONNECTED", operands, result_like(x, 0.03), table, open_sizes, steps=1)


@quick
@given(
    st.data(), st.sampled_from([np.float32, np.int8]), st.booleans(), st.booleans(), st.booleans()
)
def test_batch_matmul(data, dtype, adj_x, adj_y, is_fed):
    m, k, n = some(data.draw, 3, 1, 5)
    batches = data.draw(st.sampled_from([((), ()), ((2,), ()), ((2, 1), (3,)), ((), (2, 3))]))
    a = activations(dtype, *batches[0], *((k, m) if adj_x else (m, k)))
    b = activations(dtype, *batches[1], *((n, k) if adj_y else (k, n)), seed=1)
    table = options("BatchMatMul", adjX=adj_x, adjY=adj_y)
    operands = [Fed(a), Fed(b) if is_fed else b]
    check_op("BATCH_MATMUL", operands, result_like(a, 0.5), table, steps=1, kernels=REFERENCE)


@quick
@given(st.data(), shapes(0), storage, clamps, st.sampled_from(["Add", "Sub", "Mul"]), st.booleans())
def test_arithmetic(data, shape, dtype, fused, name, open_sizes):
    other = [data.draw(st.sampled_from([1, size])) for size in shape]
    a = activations(dtype, *shape)
    b = activations(dtype, *other[data.draw(st.integers(0, len(shape))) :], scale=0.02, seed=1)
    operands = data.draw(st.permutations([Fed(a), data.draw(st.sampled_from([b, Fed(b)]))]))
    table = options(name, fusedActivationFunction=fused)
    check_op(name.upper(), operands, result_like(a, 0.08), table, open_sizes, steps=1)


@quick
@given(st.data(), shapes(), storage, st.booleans(), st.booleans())
def test_reductions(data, shape, dtype, keeps_axes, open_sizes):
    name = data.draw(st.sampled_from(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]))
    axes = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), min_size=1, max_size=3))
    x = activations(np.float32 if name == "REDUCE_PROD" else dtype, *shape)
    result = result_like(x, {"MEAN": 0.04, "SUM": 0.2}.get(name))
    table = options("Reducer", keepDims=keeps_axes)
    check_op(name, [x, ints(*axes)], result, table, open_sizes, steps=1, kernels=REFERENCE)


@settings(quick, max_examples=150)
@given(st.data(), storage, st.booleans(), st.booleans(), st.booleans())
def test_resize(data, dtype, is_nearest, aligns, half_pixel):
    assume(is_nearest or not (aligns and half_pixel))
    x = activations(dtype, 1, *some(data.draw, 2, 1, 30), 2)
    name = "ResizeNearestNeighbor" if is_nearest else "ResizeBilinear"
    table = options(name, alignCorners=aligns, halfPixelCenters=half_pixel)
    op = "RESIZE_NEAREST_NEIGHBOR" if is_nearest else "RESIZE_BILINEAR"
    # Its kernel for signed bytes keeps ten bits of the scale, so that its positions drift.
    steps = 0 if is_nearest else 5 if dtype == np.int8 else 1
    operands = [x, ints(*some(data.draw, 2, 1, 50))]
    check_op(op, operands, result_like(x), table, steps=steps, kernels=REFERENCE)


@settings(quick, max_examples=200)
@given(st.data(), shapes(), st.booleans(), st.booleans())
def test_strided_slice(data, shape, open_sizes, is_fed):
    count = data.draw(st.integers(1, len(shape)))
    kinds = [data.draw(st.sampled_from(["range", "range", "shrinkAxis"])) for _ in range(count)]
    for extra in data.draw(st.sets(st.sampled_from(["ellipsis", "newAxis"]))):
        kinds.insert(data.draw(st.integers(0, len(kinds))), extra)
    table = options("StridedSlice")
    begins, ends = (some(data.draw, len(kinds), -7, 7) for _ in range(2))
    steps = [data.draw(st.sampled_from([1, 1, 2, 3, -1, -2])) for _ in kinds]
    for i, kind in enumerate(kinds):
        if kind == "range":
            table.beginMask |= data.draw(st.booleans()) << i
            table.endMask |= data.draw(st.booleans()) << i
        else:
            setattr(table, f"{kind}Mask", getattr(table, f"{kind}Mask") | 1 << i)
            begins[i] = data.draw(st.integers(-min(shape), min(shape) - 1))
            ends[i], steps[i] = begins[i] + 1, 1
    is_fed = is_fed and not open_sizes
    bounds = [Fed(ints(*it)) if is_fed else ints(*it) for it in (begins, ends)]
    operands = [Fed(noise(*shape)), *bounds, ints(*steps)]
    net = one_op("STRIDED_SLICE", operands, settings=table, open_sizes=open_sizes)
    if not table.ellipsisMask | table.newAxisMask:
        check(net)
        return
    # LiteRT reads out of bounds for some of these. The op is defined as NumPy's indexing.
    key = tuple(
        {"ellipsis": ..., "newAxis": None, "shrinkAxis": begins[i]}.get(
            kind,
            slice(
                None if table.beginMask >> i & 1 else begins[i],
                None if table.endMask >> i & 1 else ends[i],
                steps[i],
            ),
        )
        for i, kind in enumerate(kinds)
    )
    (found,) = offramp.load(serialize(net), ["cpu"], threads=1).run(net.feeds).values()
    np.testing.assert_array_equal(found, noise(*shape)[key], strict=True)


@quick
@given(st.data(), shapes(), storage, st.booleans())
def test_slice(data, shape, dtype, is_fed):
    starts = [data.draw(st.integers(0, size - 1)) for size in shape]
    sizes = [data.draw(st.integers(-1, size - at)) for size, at in zip(shape, starts, strict=True)]
    x = activations(dtype, *shape)
    bounds = [Fed(ints(*it)) if is_fed else ints(*it) for it in (starts, sizes)]
    check_op("SLICE", [Fed(x), *bounds], result_like(x))


@quick
@given(st.data(), shapes(), storage, st.sampled_from(["zero", "value", 0, 1]), st.booleans())
def test_pads(data, shape, dtype, mode, open_sizes):
    x = activations(dtype, *shape)
    margins = ints(*(some(data.draw, 2, 0, size - (mode == 0)) for size in shape))
    if mode == "zero":
        check_op("PAD", [x, margins], result_like(x), None, open_sizes)
    elif mode == "value":
        check_op("PADV2", [x, margins, activations(dtype, 1)], result_like(x), None, open_sizes)
    else:
        table = options("MirrorPad", mode=mode)
        check_op("MIRROR_PAD", [x, margins], result_like(x), table, open_sizes)


@quick
@given(st.data(), st.integers(1, 2), storage, st.booleans())
def test_space_and_batch(data, axes, dtype, to_batch):
    blocks, counts = (np.array(some(data.draw, axes, low, 3)) for low in (1, 3))
    margins = ints(*(some(data.draw, 2, 0, 1) for _ in range(axes)))
    if to_batch:
        x = activations(dtype, 2, *(blocks * counts - margins.sum(1)), 3)
    else:
        x = activations(dtype, 2 * blocks.prod(), *counts, 3)
    name = "SPACE_TO_BATCH_ND" if to_batch else "BATCH_TO_SPACE_ND"
    check_op(name, [x, ints(*blocks), margins], result_like(x))


@quick
@given(st.data(), shapes(), storage)
def test_gather(data, shape, dtype):
    axis = data.draw(st.integers(0, len(shape) - 1))
    batch = data.draw(st.integers(0, axis))
    indices = integers(
        np.int32, *shape[:batch], *data.draw(shapes(0, 2)), low=0, high=shape[axis] - 1
    )
    x = activations(dtype, *shape)
    table = options("Gather", axis=axis - len(shape) * data.draw(st.booleans()), batchDims=batch)
    check_op("GATHER", [Fed(x), Fed(indices)], result_like(x), table)


@quick
@given(st.data(), shapes())
def test_dynamic_update_slice(data, shape):
    update = noise(*(data.draw(st.integers(1, size)) for size in shape), seed=1)
    starts = ints(*some(data.draw, len(shape), -1, 5))
    check_op("DYNAMIC_UPDATE_SLICE", [Fed(noise(*shape)), Fed(update), Fed(starts)])


def lstm_weights(draw, width, cells, outputs, seed):
    """The 17 inputs that describe one direction."""
    couples, has_peepholes, has_bias = (draw(st.booleans()) for _ in range(3))
    shapes = [(cells, width)] * 4 + [(cells, outputs)] * 4 + [(cells,)] * 7
    weights = [
        noise(*shape, seed=seed + i)
        for i, shape in enumerate([*shapes, (outputs, cells), (outputs,)])
    ]
    left_out = [0, 4, 8, 11] if couples else []
    left_out += [] if has_peepholes else [8, 9, 10]
    left_out += [15, 16] if outputs == cells else [] if has_bias else [16]
    return [None if i in left_out else it for i, it in enumerate(weights)]


def states(batch, *widths):
    return [Variable(np.zeros((batch, width), np.float32)) for width in widths]


def lstm_options(draw, table, **fields):
    fields["fusedActivationFunction"] = FUSED[draw(st.sampled_from(["tanh", "tanh", "relu6"]))]
    fields["cellClip"] = draw(st.sampled_from([0, 0.7, 10]))
    return options(table, projClip=draw(st.sampled_from([0, 0.9])), **fields)


@settings(quick, max_examples=120)
@given(
    st.data(),
    st.sampled_from([0, 1, 3, 12]),
    st.booleans(),
    st.sampled_from([3, 4, 4]),
    st.booleans(),
)
def test_lstm(data, length, time_major, outputs, normalizes):
    weights = lstm_weights(data.draw, 5, 4, outputs, 0)
    norms = [noise(4, seed=50 + i) if weights[i] is not None else None for i in range(4)]
    rest = [*weights, *states(2, outputs, 4), *(norms if normalizes else [])]
    if length == 0:
        check_op(
            "LSTM", [noise(2, 5), *rest], settings=lstm_options(data.draw, "LSTM"), tolerance=1e-4
        )
        return
    x = noise(length, 2, 5) if time_major else noise(2, length, 5)
    table = lstm_options(data.draw, "UnidirectionalSequenceLSTM", timeMajor=time_major)
    check_op("UNIDIRECTIONAL_SEQUENCE_LSTM", [x, *rest], settings=table, tolerance=1e-4)


@quick
@given(st.data(), st.booleans(), st.booleans(), st.sampled_from(["none", "weighted", "backward"]))
def test_bidirectional_lstm(data, time_major, merges, second):
    # With the batch first and merged outputs, LiteRT reads past the first sample's state.
    batch = 1 if merges and not time_major else 2
    shape = (3, batch, 5) if time_major else (batch, 3, 5)
    both = [lstm_weights(data.draw, 5, 4, 4, seed) for seed in (0, 20)]
    auxiliary = [
        noise(4, 5, seed=60 + gate + 4 * side)
        if second == "weighted" and weights[gate] is not None
        else None
        for side, weights in enumerate(both)
        for gate in range(4)
    ]
    other = None if second == "none" else Fed(noise(*shape, seed=1))
    operands = [
        Fed(noise(*shape)),
        *both[0],
        *both[1],
        *states(batch, 4, 4, 4, 4),
        other,
        *auxiliary,
    ]
    table = lstm_options(
        data.draw, "BidirectionalSequenceLSTM", timeMajor=time_major, mergeOutputs=merges
    )
    results = ["float32"] * (1 if merges else 2)
    check_op("BIDIRECTIONAL_SEQUENCE_LSTM", operands, results, table, tolerance=1e-4)


@quick
@given(st.sampled_from(list(FUSED.values())), st.booleans(), st.booleans(), st.integers(0, 3))
def test_rnn(fused, time_major, merges, kind):
    def direction(seed):
        return [noise(4, 5, seed=seed), noise(4, 4, seed=seed), noise(4, seed=seed), *states(2, 4)]

    x = noise(3, 2, 5) if time_major else noise(2, 3, 5)
    if kind == 0:
        check_op(
            "RNN",
            [noise(2, 5), *direction(1)],
            settings=options("RNN", fusedActivationFunction=fused),
        )
        return
    fields = {"fusedActivationFunction": fused, "timeMajor": time_major}
    if kind == 1:
        table = options("SequenceRNN", **fields)
        check_op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *direction(1)], settings=table)
        return
    second = [Fed(x * x), noise(4, 5, seed=3), noise(4, 5, seed=4)] if kind == 3 else [None] * 3
    table = options("BidirectionalSequenceRNN", mergeOutputs=merges, **fields)
    operands = [Fed(x), *direction(1), *direction(2), *second]
    check_op("BIDIRECTIONAL_SEQUENCE_RNN", operands, ["float32"] * (1 if merges else 2), table)
