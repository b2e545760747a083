"""The com.microsoft ops, against ONNX Runtime, which defines them."""

import math

import numpy as np
import pytest
from onnx_models import check, check_node, ints, noise, one_node, run_onnxruntime

BATCH, LENGTH, HEADS, HEAD, PAST = 2, 3, 4, 16, 5
HIDDEN = HEADS * HEAD
X = noise(BATCH, LENGTH, HIDDEN)
VECTORS = [noise(HIDDEN, seed=i) for i in range(3)]
ANGLES = noise(32, HEAD // 2)


@pytest.fixture(params=[False, True], ids=["fixed", "open"])
def check_op(request):
    def check(op, inputs, domain="com.microsoft", opset=1, **settings):
        check_node(op, inputs, domain=domain, opset=opset, open_sizes=request.param, **settings)

    return check


def small_ints(high, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


@pytest.mark.parametrize(
    ("op", "biased"),
    [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)],
)
def test_gelu(check_op, op, biased):
    check_op(op, [X, *VECTORS[:biased]])


def test_layer_norms(check_op):
    skip = noise(BATCH, LENGTH, HIDDEN, seed=1)
    check_op("SkipLayerNormalization", [X, skip, *VECTORS], fed=2)
    check_op("SkipSimplifiedLayerNormalization", [X, skip, *VECTORS[:2]], fed=2)
    check_op("SimplifiedLayerNormalization", [X, VECTORS[0]], domain="", opset=14)


def test_embed_layer_norm(check_op):
    ids = [small_ints(9, BATCH, LENGTH), small_ints(2, BATCH, LENGTH)]
    tables = [noise(9, HIDDEN), noise(8, HIDDEN), noise(2, HIDDEN)]
    mask = np.int32([[1, 1, 0], [1, 1, 1]])
    check_op("EmbedLayerNormalization", [*ids, *tables, *VECTORS[:2], mask], fed=2, outputs=3)


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_mat_mul(check_op, flag):
    check_op("FusedMatMul", [noise(3, 3, 3), noise(3, 3, 3, seed=1)], alpha=0.5, **{flag: 1})


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(check_op, activation, parameters):
    inputs = [noise(1, 3, 5, 5), noise(4, 3, 3, 3), noise(4), noise(1, 4, 3, 3)]
    check_op("FusedConv", inputs, activation=activation, activation_params=parameters)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [False, True])
def test_mat_mul_n_bits(check_op, bits, zero_points):
    rows, depth, block, blocks = 5, 40, 16, 3
    weights = small_ints(256, rows, blocks, block * bits // 8, dtype=np.uint8)
    zeros = small_ints(256, rows, -(-blocks * bits // 8), dtype=np.uint8) if zero_points else None
    inputs = [noise(2, 3, depth), weights, noise(rows, blocks), zeros, None, noise(rows)]
    check_op("MatMulNBits", inputs, K=depth, N=rows, bits=bits, block_size=block)


def test_dynamically_quantized_product(check_op):
    weights = small_ints(100, HIDDEN, 5, dtype=np.uint8)
    check_op("DynamicQuantizeMatMul", [X, weights, np.float32(0.1), np.uint8(7), noise(5)])


def test_integer_product_to_float(check_op):
    a, b = small_ints(100, 2, 7, dtype=np.uint8), small_ints(100, 7, 5, dtype=np.uint8)
    check_op("MatMulIntegerToFloat", [a, b, np.float32(0.1), noise(5), np.uint8(3), np.uint8(9)])


@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_quantized_arithmetic(check_op, op):
    a, b = small_ints(256, 4, 5, dtype=np.uint8), small_ints(256, 5, dtype=np.uint8)
    grids = [(np.float32(scale), np.uint8(120)) for scale in (0.031, 0.017, 0.043)]
    check_op(op, [a, *grids[0], b, *grids[1], *grids[2]])


def test_bias_split_gelu():
    value, gate = np.split(X + VECTORS[0], 2, axis=-1)
    expected = value * gate * (1 + np.vectorize(math.erf)(gate / math.sqrt(2))) / 2
    settings = {"domain": "com.microsoft", "opset": 1}
    check_node("BiasSplitGelu", [X, VECTORS[0]], expected.astype(np.float32), **settings)


MASKS = {
    "none": lambda total: None,
    "lengths": lambda total: np.int32([total, total - 1]),
    "keys": lambda total: np.int32(np.arange(total) < [[total], [total - 1]]),
    "pairs": lambda total: small_ints(2, BATCH, LENGTH, total) | (np.arange(total) == 0),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(check_op, mask, causal):
    past = noise(2, BATCH, HEADS, PAST, HEAD)
    projection = [noise(HIDDEN, 3 * HIDDEN) / 8, noise(3 * HIDDEN)]
    inputs = [X, *projection, MASKS[mask](PAST + LENGTH), past]
    check_op("Attention", inputs, outputs=2, num_heads=HEADS, unidirectional=causal)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(check_op, mask, causal):
    qkv = [noise(BATCH, LENGTH, HIDDEN, seed=i) for i in range(3)]
    past = [noise(BATCH, HEADS, PAST, HEAD, seed=i) for i in range(2)]
    bias = noise(1, HEADS, LENGTH, PAST + LENGTH)
    inputs = [*qkv, noise(3 * HIDDEN), MASKS[mask](PAST + LENGTH), bias, *past]
    check_op("MultiHeadAttention", inputs, fed=8, outputs=3, num_heads=HEADS, unidirectional=causal)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 2},
        {"softcap": 1.5},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("length", "past", "totals"), [(3, 0, [3, 3]), (1, 5, [6, 4]), (3, 5, [8])]
)
def test_group_query_attention(check_op, settings, length, past, totals):
    batch = len(totals)
    qkv = [noise(batch, length, n * HEAD, seed=i) for i, n in enumerate([HEADS, 2, 2])]
    cache = [noise(batch, 2, past, HEAD, seed=i) for i in range(2)]
    angles = [np.cos(ANGLES), np.sin(ANGLES)] if "do_rotary" in settings else []
    inputs = [*qkv, *cache, np.int32(totals) - 1, np.int32(max(totals)), *angles]
    check_op(
        "GroupQueryAttention", inputs, fed=7, outputs=3, num_heads=HEADS, kv_num_heads=2, **settings
    )


@pytest.mark.parametrize("rotary", [0, 1])
@pytest.mark.parametrize(("length", "total"), [(4, 4), (1, 6), (2, 6)])
def test_group_query_attention_over_a_borrowed_cache(check_op, rotary, length, total):
    empty = noise(1, 0, 2 * HEAD)
    cache = [noise(1, 2, total, HEAD, seed=i) for i in range(2)]
    lengths = [np.int32([total - 1]), np.int32(total)]
    inputs = [
        noise(1, length, HIDDEN),
        empty,
        empty,
        *cache,
        *lengths,
        np.cos(ANGLES),
        np.sin(ANGLES),
    ]
    settings = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": rotary}
    check_op("GroupQueryAttention", inputs, fed=7, outputs=3, **settings)


@pytest.mark.parametrize(("batch", "length", "past"), [(2, 3, 0), (2, 1, 4), (1, 3, 4)])
def test_group_query_attention_with_given_positions(check_op, batch, length, past):
    qkv = [noise(batch, length, n * HEAD, seed=i) for i, n in enumerate([HEADS, 2, 2])]
    cache = [noise(batch, 2, past, HEAD, seed=i) for i in range(2)]
    lengths = [np.full(batch, past + length - 1, np.int32), np.int32(past + length)]
    positions = small_ints(20, batch, length, dtype=np.int64)
    inputs = [*qkv, *cache, *lengths, np.cos(ANGLES), np.sin(ANGLES), positions]
    settings = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
    check_op("GroupQueryAttention", inputs, fed=7, outputs=3, **settings)


def test_group_query_attention_gives_each_norm_its_own_epsilon():
    def normalized(x, epsilon):
        heads = x.reshape(1, LENGTH, HEADS, HEAD)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon)).reshape(x.shape)

    q, k, v = (noise(1, LENGTH, HIDDEN, seed=i) for i in range(3))
    rest = [v, None, None, np.int32([LENGTH - 1]), np.int32(LENGTH)]
    settings = {"domain": "com.microsoft", "opset": 1, "outputs": 3, "fed": 3}
    settings |= {"num_heads": HEADS, "kv_num_heads": HEADS}
    plain = one_node(
        "GroupQueryAttention", [normalized(q, 0.5), normalized(k, 3), *rest], **settings
    )
    inputs = [q, k, *rest, *[None] * 7, *[np.ones(HEAD, np.float32)] * 2]
    settings |= {"q_norm_epsilon": 0.5, "k_norm_epsilon": 3.0}
    check(*one_node("GroupQueryAttention", inputs, **settings), run_onnxruntime(*plain))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [ints(4), small_ints(32, BATCH, LENGTH, dtype=np.int64)])
def test_rotary_embedding(check_op, interleaved, positions):
    inputs = [X, positions, np.cos(ANGLES), np.sin(ANGLES)]
    check_op("RotaryEmbedding", inputs, fed=2, interleaved=interleaved)
