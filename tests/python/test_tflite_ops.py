"""A case or a few for each TFLite op that has little to draw, against LiteRT."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_models import (
    Fed,
    Net,
    OpResolverType,
    Quantized,
    assert_agrees,
    check,
    check_op,
    integers,
    ints,
    litert,
    noise,
    one_op,
    options,
    run_litert,
    schema,
    serialize,
)

import offramp

X, Y = 3 * noise(2, 3, 4), noise(3, 4, seed=1)
POSITIVE = np.abs(X) + 0.1
WHOLE = integers(np.int32, 2, 3, 4, low=-9, high=9)
DIVISORS = ints(-4, -1, 2, 5)
BYTES = Quantized(integers(np.int8, 2, 3, 4), 0.04, -5)
SHORTS = Quantized(integers(np.int16, 2, 3, 4), 0.0002)
SAME_BYTES = Quantized("int8", 0.04, -5)
IMAGE = noise(2, 4, 6, 8)
ZEROS = np.array([0.0, -0.0, 1, -1], np.float32)


def scalar(value, dtype=np.int32):
    return np.array(value, dtype)


UNARY = [
    "ABS",
    "CEIL",
    "COS",
    "ELU",
    "EXP",
    "FLOOR",
    "HARD_SWISH",
    "LOGISTIC",
    "LOG_SOFTMAX",
    "NEG",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
    "SIGN",
    "SIN",
    "SQUARE",
    "TANH",
    "ZEROS_LIKE",
]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
SEGMENTS = [f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")]

# The op, its operands, the types of its results and its options. These must agree exactly, or
# within the rounding of floats.
CASES = [
    *[(name, [X]) for name in UNARY],
    *[(name, [POSITIVE]) for name in ("LOG", "RSQRT", "SQRT")],
    *[
        (name, [X, Y])
        for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU", "FLOOR_DIV", "FLOOR_MOD")
    ],
    *[
        (name, [WHOLE, DIVISORS], "int32")
        for name in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "BITWISE_XOR")
    ],
    *[(name, [WHOLE, DIVISORS], "bool") for name in COMPARISONS],
    *[(name, [X > 0, Y > 0], "bool") for name in ("LOGICAL_AND", "LOGICAL_OR")],
    *[(f"STABLEHLO_{name}", [X, X[::-1]]) for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")],
    *[
        (f"STABLEHLO_{name}", [abs(WHOLE), abs(WHOLE[::-1])], "int32")
        for name in ("AND", "SHIFT_LEFT")
    ],
    *[(name, [X, ints([2, -1, 0], [0, 2, 2]), scalar(4)]) for name in SEGMENTS],
    *[
        (name, [X > 0, ints(1)], "bool", options("Reducer"))
        for name in ("REDUCE_ALL", "REDUCE_ANY")
    ],
    ("ADD", [WHOLE, DIVISORS], "int32", options("Add", fusedActivationFunction=3)),
    ("ADD_N", [X, X * X, -2 * X]),
    ("ARG_MAX", [X, scalar(-2)], "int64", options("ArgMax", outputType=4)),
    ("ARG_MIN", [BYTES, ints(2)], "int32", options("ArgMin", outputType=2)),
    ("ATAN2", [X, X[::-1]]),
    ("ATAN2", [np.repeat(ZEROS, 4), np.tile(ZEROS, 4)]),
    ("BITCAST", [X], "int32"),
    ("BITCAST", [WHOLE], "uint8"),
    ("BITCAST", [integers(np.int16, 3, 2)], "int32"),
    ("BROADCAST_ARGS", [ints(2, 1, 4), ints(3, 1)], "int32"),
    ("BROADCAST_TO", [Y, ints(2, 3, 4)]),
    ("BUCKETIZE", [WHOLE], "int32", options("Bucketize", boundaries=[-3, 0, 2.5])),
    ("CAST", [X], "int32"),
    ("CAST", [WHOLE], "bool"),
    ("CAST", [BYTES], "float32"),
    ("CONCATENATION", [X, X[:, :2]], "float32", options("Concatenation", axis=-2)),
    ("CONCATENATION", [BYTES, BYTES], SAME_BYTES, options("Concatenation", axis=0)),
    ("CUMSUM", [X, scalar(1)], "float32", options("Cumsum", exclusive=True)),
    ("CUMSUM", [WHOLE, scalar(-1)], "int32", options("Cumsum", reverse=True)),
    ("DEPTH_TO_SPACE", [IMAGE], "float32", options("DepthToSpace", blockSize=2)),
    ("DEQUANTIZE", [BYTES]),
    ("DEQUANTIZE", [SHORTS]),
    ("DEQUANTIZE", [X.astype(np.float16)]),
    ("DEQUANTIZE", [Quantized(BYTES.stored, [0.1, 0.2, 0.3], [1, 2, 3], 1)]),
    ("DILATE", [X, ints(1, 3, 2), scalar(7, np.float32)]),
    ("DIV", [X, Y], "float32", options("Div", fusedActivationFunction=2)),
    ("DIV", [WHOLE, DIVISORS], "int32", options("Div")),
    ("EMBEDDING_LOOKUP", [ints(2, 0, 2), Y]),
    ("EMBEDDING_LOOKUP", [ints(1, 0, 1), Quantized(BYTES.stored, 0.1)]),
    ("EMBEDDING_LOOKUP", [ints(2, 0), Quantized(BYTES.stored[0], [0.1, 0.2, 0.3])]),
    ("EXPAND_DIMS", [X, scalar(-1)]),
    ("FAKE_QUANT", [X], "float32", options("FakeQuant", min=-1.3, max=4.1, numBits=6)),
    ("FILL", [ints(2, 3), scalar(1.5, np.float32)]),
    ("GATHER_ND", [X, ints([1, 2], [0, 0])]),
    ("GELU", [X], "float32", options("Gelu")),
    ("GELU", [X], "float32", options("Gelu", approximate=True)),
    ("L2_NORMALIZATION", [np.concatenate([X, 0 * X])], "float32", options("L2Norm")),
    ("LEAKY_RELU", [X], "float32", options("LeakyRelu", alpha=1.5)),
    ("LESS", [BYTES, Quantized(BYTES.stored[::-1], 0.071, 9)], "bool"),
    (
        "LOCAL_RESPONSE_NORMALIZATION",
        [IMAGE],
        "float32",
        options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.7),
    ),
    ("LOGICAL_NOT", [X > 0], "bool"),
    ("MATRIX_DIAG", [Y]),
    ("MATRIX_SET_DIAG", [X, noise(2, 3)]),
    ("MATRIX_SET_DIAG", [noise(4, 2), noise(2)]),
    ("MEAN", [WHOLE, ints(1)], "int32", options("Reducer")),
    (
        "ONE_HOT",
        [ints([0, 2], [-1, 5]), scalar(3), scalar(5), scalar(1)],
        "int32",
        options("OneHot", axis=1),
    ),
    ("ONE_HOT", [ints(0, 2), scalar(3), scalar(5), scalar(1)], "int32", options("OneHot", axis=-1)),
    ("PACK", [X, -X], "float32", options("Pack", valuesCount=2, axis=-2)),
    ("POW", [POSITIVE, Y]),
    ("RANGE", [scalar(9), scalar(-2), scalar(-3)], "int32"),
    ("RANGE", [scalar(it, np.float32) for it in (0.5, 3, 0.75)]),
    ("RANK", [X], "int32"),
    ("RESHAPE", [X, ints(4, -1)]),
    ("RESHAPE", [Fed(X), Fed(ints(-1, 2))]),
    ("RESHAPE", [BYTES], SAME_BYTES, options("Reshape", newShape=[6, -1, 2])),
    ("RESHAPE", [noise(1, 1)], "float32", options("Reshape", newShape=[0])),
    (
        "REVERSE_SEQUENCE",
        [X, ints(4, 0, 2)],
        "float32",
        options("ReverseSequence", seqDim=2, batchDim=1),
    ),
    ("REVERSE_V2", [X, ints(1, 2)]),
    ("RIGHT_SHIFT", [WHOLE, ints(0, 1, 3, 31)], "int32"),
    ("ROUND", [np.arange(-3, 3, 0.25, np.float32)]),
    ("SCATTER_ND", [ints([1], [3], [1]), Y, ints(5, 4)]),
    ("SEGMENT_SUM", [Fed(Y), Fed(ints(0, 0, 1))]),
    ("SELECT", [np.array([True, False]), X, -X]),
    ("SELECT_V2", [Y > 0, X, noise(4)]),
    ("SHAPE", [X], "int32", options("Shape", outType=2)),
    ("SOFTMAX", [X], "float32", options("Softmax", beta=0.4)),
    ("SPACE_TO_DEPTH", [IMAGE], "float32", options("SpaceToDepth", blockSize=2)),
    ("SPARSE_TO_DENSE", [ints([0, 1], [2, 0]), ints(3, 2), noise(2), scalar(7, np.float32)]),
    ("SPARSE_TO_DENSE", [ints(1, 3), ints(5), scalar(2), scalar(0)], "int32"),
    ("SPLIT", [scalar(-1), Fed(X)], ["float32"] * 2, options("Split", numSplits=2)),
    ("SPLIT_V", [X, ints(1, -1, 1), scalar(2)], ["float32"] * 3, options("SplitV", numSplits=3)),
    ("SQUEEZE", [noise(1, 3, 1)], "float32", options("Squeeze")),
    ("SQUEEZE", [noise(1, 3, 1)], "float32", options("Squeeze", squeezeDims=[-1])),
    (
        "STABLEHLO_PAD",
        [X, scalar(7, np.float32)],
        "float32",
        options(
            "StablehloPad",
            edgePaddingLow=[1, 0, -1],
            edgePaddingHigh=[0, 2, 1],
            interiorPadding=[0, 1, 2],
        ),
    ),
    (
        "STRIDED_SLICE",
        [X, ints(0, 1, -3), ints(1, 2, 2), ints(1, 1, 1)],
        "float32",
        options("StridedSlice", offset=True),
    ),
    ("TILE", [X, ints(2, 1, 3)]),
    ("TOPK_V2", [WHOLE, scalar(3)], ["int32", "int32"]),
    ("TRANSPOSE", [BYTES, ints(2, 0, 1)], SAME_BYTES),
    ("UNIQUE", [WHOLE.ravel()], ["int32", "int32"], options("Unique")),
    ("UNPACK", [X], ["float32"] * 3, options("Unpack", num=3, axis=1)),
    ("WHERE", [X > 1], "int64"),
]

UNSIGNED = Quantized(integers(np.uint8, 2, 3, 4), 0.04, 120)
CHANCES = Quantized("int8", 1 / 256, -128)

# These may be one step from LiteRT's integer arithmetic.
ROUNDED_CASES = [
    *[
        (name, [BYTES], Quantized("int8", 0.03, -20))
        for name in ("ABS", "ELU", "EXP", "HARD_SWISH", "QUANTIZE", "RELU", "RELU6")
    ],
    (
        "ADD",
        [SHORTS, Quantized(SHORTS.stored[::-1], 0.0001)],
        Quantized("int16", 0.0003),
        options("Add", potScaleInt16=False),
    ),
    (
        "CONCATENATION",
        [UNSIGNED, Quantized(UNSIGNED.stored, 0.01, 3)],
        Quantized("uint8", 0.03, 99),
        options("Concatenation", axis=1),
    ),
    ("GELU", [BYTES], SAME_BYTES, options("Gelu")),
    ("L2_NORMALIZATION", [BYTES], Quantized("int8", 1 / 128), options("L2Norm")),
    ("LEAKY_RELU", [BYTES], SAME_BYTES, options("LeakyRelu", alpha=0.2)),
    ("LOGISTIC", [BYTES], CHANCES),
    ("LOG_SOFTMAX", [BYTES], Quantized("int8", 16 / 256, 127)),
    ("PRELU", [BYTES, Quantized(BYTES.stored[0, :1], 0.01, 3)], SAME_BYTES),
    ("QUANTIZE", [X], SAME_BYTES),
    ("QUANTIZE", [UNSIGNED], SAME_BYTES),
    ("SOFTMAX", [BYTES], CHANCES, options("Softmax", beta=1)),
    (
        "SQUARED_DIFFERENCE",
        [BYTES, Quantized(BYTES.stored[::-1], 0.02, 1)],
        Quantized("int8", 0.2, -128),
    ),
    ("TANH", [BYTES], Quantized("int8", 1 / 128)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_op(case):
    check_op(*case)


@pytest.mark.parametrize("case", ROUNDED_CASES, ids=lambda case: case[0])
def test_quantised_op(case):
    check_op(*case, steps=1)


def body_of(name):
    net = Net()
    return net.give(net.op(name, [Fed(scalar(0, np.float32)), Fed(scalar(0, np.float32))]))


@pytest.mark.parametrize("combiner", ["STABLEHLO_ADD", "STABLEHLO_MAXIMUM"])
def test_reduce_window(combiner):
    table = options("StablehloReduceWindow", windowDimensions=[1, 2, 3], windowStrides=[1, 1, 2])
    table.baseDilations, table.windowDilations = [1, 2, 1], [1, 2, 1]
    table.padding, table.bodySubgraphIndex = [0, 0, 1, 0, 1, 2], 1
    check(
        one_op("STABLEHLO_REDUCE_WINDOW", [X, scalar(0.5, np.float32)], settings=table),
        body_of(combiner),
    )


def test_gather_of_windows():
    table = options("StablehloGather", offsetDims=[2, 3], collapsedSliceDims=[0])
    table.startIndexMap, table.indexVectorDim, table.sliceSizes = [1, 0], 2, [1, 2, 2]
    starts = np.array([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]])
    net = Net()
    result = net.tensor(shape=(2, 3, 2, 2))
    check(net.give(net.op("STABLEHLO_GATHER", [Fed(noise(3, 4, 2)), starts], result, table)))


def test_scatter_of_windows():
    table = options("StablehloScatter", updateWindowDims=[2, 3], insertedWindowDims=[0])
    table.scatterDimsToOperandDims, table.indexVectorDim = [1, 0], 2
    table.updateComputationSubgraphIndex = 1
    starts = np.array([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]])
    net = one_op("STABLEHLO_SCATTER", [noise(3, 4, 2), starts, noise(2, 3, 2, 2)], settings=table)
    check(net, body_of("STABLEHLO_ADD"))


@pytest.mark.parametrize("lengths", [(1, 8), (4, 4), (2, 16)])
def test_spectrum(lengths):
    net = Net()
    spectrum = net.op("RFFT2D", [Fed(noise(2, 3, 8)), ints(*lengths)], "complex64")
    rows = net.op("RESHAPE", [spectrum, ints(2, -1)], "complex64")
    check(net.give(*(net.op(name, [rows]) for name in ("REAL", "IMAG", "COMPLEX_ABS"))))


def test_one_step_of_the_basic_lstm():
    operands = [
        Fed(noise(2, 3)),
        Fed(noise(2, 4)),
        noise(16, 7),
        noise(16),
        Fed(noise(2, 4, seed=1)),
    ]
    table = options("LSTM", fusedActivationFunction=4, kernelType=1)
    net = Net()
    check(net.give(*net.op("LSTM", operands, ["float32"] * 4, table)[:2]))


def random_boxes(count):
    corners = np.abs(noise(count, 2))
    return np.concatenate([corners, corners + 0.3 + np.abs(noise(count, 2, seed=1))], 1)


@pytest.mark.parametrize("most", [3, 30])
@pytest.mark.parametrize("version", [4, 5])
def test_non_max_suppression(most, version):
    limits = [scalar(it, np.float32) for it in (0.3, -0.2, 0)[: version - 2]]
    operands = [Fed(random_boxes(25)), Fed(noise(25)), scalar(most), *limits]
    results = ["int32", "int32"] if version == 4 else ["int32", "float32", "int32"]
    check_op(f"NON_MAX_SUPPRESSION_V{version}", operands, results)


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("threshold", [0.25, 0.97])
@pytest.mark.parametrize(("regular", "per_box"), [(True, 1), (False, 1), (False, 2)])
def test_detection_post_process(regular, per_box, threshold, is_quantized):
    settings = {"max_detections": 8, "max_classes_per_detection": per_box, "num_classes": 3}
    settings |= {"use_regular_nms": regular, "detections_per_class": 4}
    settings |= {"nms_score_threshold": threshold, "nms_iou_threshold": 0.3}
    settings |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    scores = np.random.default_rng(0).permutation(256)[:160].astype(np.uint8).reshape(1, 40, 4)
    tensors = [
        Quantized(integers(np.uint8, 1, 40, 4), 0.02, 128),
        Quantized(scores, 1 / 256),
        Quantized(integers(np.uint8, 40, 4, low=40), 1 / 256),
    ]
    if not is_quantized:
        tensors = [
            (it.stored.astype(np.float32) - it.zero_point) * np.float32(it.scale) for it in tensors
        ]
    operands = [Fed(tensors[0]), Fed(tensors[1]), tensors[2]]
    net = one_op(
        "TFLite_Detection_PostProcess",
        operands,
        ["float32"] * 4,
        bytes(flexbuffers.Dumps(settings)),
    )
    expected = run_litert(litert(serialize(net)), net.feeds)
    *rows, count = expected.values()
    assert 0 < count[0] <= 8
    for array in rows:
        array[0, int(count[0]) * per_box :] = 0  # LiteRT leaves these as they were.
    assert_agrees(offramp.load(serialize(net), ["cpu"]).run(net.feeds), expected)


@pytest.mark.parametrize(("padding", "kernel", "size"), [(1, 2, 8), (1, 4, 8), (2, 3, 9)])
def test_mediapipes_transposed_convolution(padding, kernel, size):
    net = Net()
    operands = [Fed(noise(1, 4, 4, 3)), noise(2, kernel, kernel, 3), noise(2)]
    result = net.tensor(shape=(1, size, size, 2))
    net.give(
        net.op("Convolution2DTransposeBias", operands, result, struct.pack("3i", padding, 2, 2))
    )
    check(net, kernels=OpResolverType.AUTO)


def test_random_ops_draw_from_their_distributions():
    def draws(name, operands, result="float32"):
        net = one_op(name, operands, result, options("Random", seed=1, seed2=2))
        model = offramp.load(serialize(net), ["cpu"])
        first, second = (next(iter(model.run(net.feeds).values())) for _ in range(2))
        assert not np.array_equal(first, second)
        return first

    uniform, normal = (
        draws(f"RANDOM_{it}", [ints(100, 100)]) for it in ("UNIFORM", "STANDARD_NORMAL")
    )
    assert uniform.shape == (100, 100)
    assert 0 <= uniform.min() < 0.01 < 0.99 < uniform.max() < 1
    np.testing.assert_allclose([normal.mean(), normal.std()], [0, 1], atol=0.05)
    classes = draws("MULTINOMIAL", [np.log([[0.2, 0.8]], dtype=np.float32), scalar(5000)], "int64")
    assert classes.mean() == pytest.approx(0.8, abs=0.03)


def narrow_weights(net, stored, scales):
    """As int4, which NumPy lacks."""
    index = net.constant(Quantized(stored, scales))
    nibbles = stored.ravel().view(np.uint8) & 15
    net.graph.tensors[index].type = schema.TensorType.INT4
    net.contents[index] = (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return index


@pytest.mark.parametrize("kind", ["int8", "per channel", "int4", "blocks"])
def test_a_float_layer_takes_quantised_weights_exactly(kind):
    """LiteRT also rounds the activations to bytes, so it is the further from the exact result."""
    x, stored = noise(3, 64), integers(np.int8, 4, 64, low=-7, high=7)
    scales = np.float32(0.25 if kind == "int8" else [0.25, 0.5, 1, 2]).reshape(-1, 1)
    net = Net()
    weights = (
        narrow_weights(net, stored, scales)
        if kind in ("int4", "blocks")
        else Quantized(stored, scales)
    )
    if kind == "blocks":
        scales = np.concatenate([scales, 3 * scales], 1)
        net.graph.tensors[weights].quantization = parameters = schema.QuantizationParametersT()
        parameters.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        parameters.details = schema.BlockwiseQuantizationT()
        parameters.details.scales = net.constant(scales.astype(np.float16))
        parameters.details.zeroPoints, parameters.details.blockSize = -1, 32
    result = net.tensor(shape=(3, 4), name="y")
    net.give(
        net.op("FULLY_CONNECTED", [Fed(x), weights, noise(4)], result, options("FullyConnected"))
    )
    model = check(net, tolerance=0.02, kernels=OpResolverType.AUTO)
    exact = x @ (stored * np.repeat(scales, 64 // scales.shape[1], 1)).T + noise(4)
    assert_agrees(model.run(net.feeds), {"y": exact})
