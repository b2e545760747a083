"""Ops that ONNX Runtime's optimiser and quantisers, its model builder and skl2onnx write."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import (
    DEVICES,
    check,
    check_node,
    ints,
    load,
    make_model,
    noise,
    one_node,
    port,
    run_onnxruntime,
)

import offramp

MICROSOFT = {"domain": "com.microsoft", "opset": 1}


@pytest.fixture(params=[False, True], ids=["fixed", "open"])
def check_op(request):
    def check(op, inputs, **settings):
        check_node(op, inputs, open_sizes=request.param, **MICROSOFT | settings)

    return check


def draw(low, high, *shape, dtype=np.uint8):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.asarray(np.abs(noise(*shape)) / 100 + 0.01, np.float32)


@pytest.mark.parametrize(
    "activation",
    [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.2},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
    ],
)
def test_fused_gemm(check_op, activation):
    check_op("FusedGemm", [noise(3, 5), noise(4, 5), noise(4)], transB=1, alpha=0.5, **activation)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances(check_op, metric):
    check_op("CDist", [noise(3, 5), noise(7, 5)], metric=metric)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bitsandbytes_weights(check_op, quant_type):
    inputs = [noise(2, 3, 23), draw(0, 256, 58), scales(8) * 50]
    check_op("MatMulBnb4", inputs, K=23, N=5, block_size=16, quant_type=quant_type)


def test_columns_that_name_their_blocks(check_op):
    groups = np.random.default_rng(0).permutation(64).astype(np.int32) // 16
    inputs = [noise(3, 64), draw(0, 256, 5, 4, 8), scales(5, 4), None, groups]
    settings = {"K": 64, "N": 5, "bits": 4, "block_size": 16}
    check_op("MatMulNBits", inputs, **settings)
    # With g_idx, ONNX Runtime 1.32 passes over packed zero points, against its own definition.
    inputs[3] = draw(0, 256, 5, 2)
    values, zeros = (np.stack([it & 15, it >> 4], -1).reshape(5, -1) for it in inputs[1:4:2])
    weights = (np.float32(values) - zeros[:, groups]) * inputs[2][:, groups]
    check_op("MatMulNBits", inputs, expected=inputs[0] @ weights.T, **settings)


def check_gather(data, indices, *parameters, **attributes):
    names = ["data", "scales", "zeros"][: 1 + len(parameters)]
    node = helper.make_node(
        "GatherBlockQuantized",
        [names[0], "indices", *names[1:]],
        ["y"],
        domain="com.microsoft",
        block_size=16,
        **attributes,
    )
    constants = dict(zip(names, [data, *parameters], strict=True))
    opsets = {"": 21, "com.microsoft": 1}
    check(
        make_model([node], [port("indices", indices, True)], ["y"], constants, opsets),
        {"indices": indices},
    )


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_embeddings_in_bytes(bits, has_zeros):
    zeros = [draw(0, 256, 9, -(-3 * bits // 8))] if has_zeros else []
    indices = ints(3, 0, -1, 8, 9, -10).reshape(2, 3)
    check_gather(draw(0, 256, 9, 6 * bits), indices, scales(9, 3), *zeros, bits=bits)


@pytest.mark.parametrize(("gathered", "blocked"), [(0, 1), (1, 0), (0, 0), (1, 1)])
@pytest.mark.parametrize(("dtype", "low"), [(ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)])
def test_embeddings_of_four_bit_types(gathered, blocked, dtype, low):
    shape = [40, 21]
    blocks = [-(-size // 16) if axis == blocked else size for axis, size in enumerate(shape)]
    check_gather(
        draw(low, low + 16, *shape, dtype=dtype),
        ints(3, 20, -1, 17).reshape(2, 2),
        scales(*blocks),
        draw(low, low + 16, *blocks, dtype=dtype),
        gather_axis=gathered,
        quantize_axis=blocked,
    )


@pytest.mark.parametrize("per_column", [False, True])
def test_quantized_attention(check_op, per_column):
    shape = (48,) if per_column else ()
    inputs = [draw(0, 256, 2, 5, 16), draw(-60, 60, 16, 48, dtype=np.int8), noise(48)]
    inputs += [scales(), scales(*shape), np.int32([5, 3]), np.uint8(120)]
    inputs += [draw(-3, 3, *shape, dtype=np.int8), noise(2, 2, 2, 0, 8)]
    check_op("QAttention", inputs[:8], num_heads=2)
    inputs[5], inputs[8] = None, noise(2, 2, 2, 3, 8)
    check_op("QAttention", inputs, num_heads=2, unidirectional=1, outputs=2)


def test_quantized_embedding_and_norm(check_op):
    ids = [draw(0, 9, 2, 5, dtype=np.int32), draw(0, 2, 2, 5, dtype=np.int32)]
    tables = [draw(0, 256, *shape) for shape in [(9, 16), (8, 16), (2, 16), (16,), (16,)]]
    mask = np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    parameters = [np.float32(0.01 * (i + 1)) for i in range(5)]
    parameters += [np.uint8(100 + 9 * i) for i in range(5)]
    check_op("QEmbedLayerNormalization", [*ids, *tables, mask, *parameters], fed=2, outputs=2)


@pytest.mark.parametrize("per_channel", [False, True])
def test_quantized_lstm_rounds_its_input_and_state(per_channel, tmp_path):
    """With one sample, as ONNX Runtime shares a range among those that one thread takes."""
    shape = (2, 24) if per_channel else (2,)
    stored = [draw(-60, 60, 2, width, 24, dtype=np.int8) for width in (5, 6)]
    steps, zeros = scales(*shape), np.zeros(shape, np.int8)
    if not per_channel:
        zeros += 2
    settings = {"outputs": 3, "hidden_size": 6, "direction": "bidirectional"}
    inputs = [noise(4, 1, 5), *stored, noise(2, 48), *[None] * 4, steps, zeros, steps, zeros]
    model, feeds = one_node("DynamicQuantizeLSTM", inputs, **settings, **MICROSOFT)
    check(model, feeds)
    offramp.optimize(model.SerializeToString(), tmp_path / "written.onnx")
    check(onnx.load(tmp_path / "written.onnx"), feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize("fed", [1, 2])
def test_bare_integer_sums_are_written_back(fed, tmp_path):
    inputs = [draw(0, 256, 3, 8), draw(0, 256, 8, 5), np.uint8(3), np.uint8(9)]
    model, feeds = one_node("MatMulInteger", inputs, fed=fed)
    offramp.optimize(model.SerializeToString(), tmp_path / "written.onnx")
    written = onnx.load(tmp_path / "written.onnx")
    assert [it.op_type for it in written.graph.node] == ["MatMulInteger"]
    check(written, feeds, run_onnxruntime(model, feeds))


def test_rotary_inside_attention(check_op):
    """ONNX Runtime has this only on a GPU, so its separate ops give the answer."""
    inputs = [noise(2, 5, 64), noise(64, 192) / 8, noise(192)]
    q, k, v = np.split(inputs[0] @ inputs[1] + inputs[2], 3, -1)
    angles = np.float32(np.arange(5)[:, None] * 10_000 ** (-np.arange(16) / 16))
    tables = [ints(0), np.cos(angles), np.sin(angles)]
    (q,), (k,) = (
        run_onnxruntime(*one_node("RotaryEmbedding", [it, *tables], **MICROSOFT)) for it in (q, k)
    )
    (y,) = run_onnxruntime(*one_node("MultiHeadAttention", [q, k, v], num_heads=2, **MICROSOFT))
    check_op("Attention", inputs, expected=y, num_heads=2, do_rotary=1)


def test_lengths_as_a_mask_need_no_translation_at_run_time():
    inputs = [noise(2, 5, 16), noise(16, 48), noise(48), np.int32([5, 3])]
    model, _ = one_node("Attention", inputs, fed=4, open_sizes=True, num_heads=2, **MICROSOFT)
    for weights in model.graph.input[1:3]:
        for size, fixed in zip(
            weights.type.tensor_type.shape.dim, inputs[int(weights.name[1])].shape, strict=True
        ):
            size.dim_value = fixed
    assert len(load(model).outputs[0].shape) == 3


@pytest.mark.parametrize("layout", [0, 1])
def test_multimodal_rotary_embedding(check_op, layout):
    angles = noise(20, 8)
    inputs = [noise(2, 5, 32), draw(0, 20, 3, 2, 5, dtype=np.int64), np.cos(angles), np.sin(angles)]
    check_op("MRotaryEmbedding", inputs, mrope_section=[4, 2, 2], mrope_layout=layout, num_heads=2)


@pytest.mark.parametrize(("queries", "keys", "values"), [(2, 2, 2), (4, 2, 2), (2, 2, 4)])
def test_linear_attention(check_op, queries, keys, values):
    inputs = [noise(2, 5, heads * 4, seed=i) / 2 for i, heads in enumerate([queries, keys, values])]
    inputs += [noise(2, values, 4, 4), -scales(2, 5, values), scales(2, 5, values) * 9]
    model, feeds = one_node(
        "LinearAttention",
        inputs,
        fed=6,
        outputs=2,
        q_num_heads=queries,
        kv_num_heads=values,
        **MICROSOFT,
    )
    check(model, feeds)
    check_op("LinearAttentionGate", [noise(2, 5, 3), noise(3), noise(3), noise(2, 5, 3)], outputs=2)


@pytest.mark.parametrize(("dilation", "is_last"), [(1, 0), (2, 0), (2, 1)])
def test_causal_convolution(check_op, dilation, is_last):
    x, past = noise(2, 6, 5), noise(2, 6, 3 * dilation)
    if is_last:
        x, past = x.swapaxes(1, 2).copy(), past.swapaxes(1, 2).copy()
    settings = {"dilation": dilation, "channels_last": is_last, "activation": "silu"}
    check_op("CausalConvWithState", [x, noise(6, 1, 4), noise(6), past], outputs=2, **settings)


def check_state_window(op, inputs_up_to, window, length, **settings):
    """Each state is what ONNX Runtime gives for a prefix. The past state is input 3."""

    def run(count):
        return run_onnxruntime(*one_node(op, inputs_up_to(count), **settings))

    settings |= {"outputs": 2, **MICROSOFT}
    inputs = inputs_up_to(length)
    counts = range(length - window + 1, length + 1)
    states = [run(it)[1] if it > 0 else np.zeros_like(inputs[3]) for it in counts]
    inputs[3] = np.stack([inputs[3] + 1] * (window - 1) + [inputs[3]])
    for is_open in (False, True):
        model, feeds = one_node(op, inputs, state_window=window, open_sizes=is_open, **settings)
        check(model, feeds, [run(length)[0], np.stack(states)])


@pytest.mark.parametrize(("window", "length"), [(1, 3), (3, 5), (4, 2)])
def test_windows_of_states(window, length):
    def for_convolution(count):
        return [noise(2, 6, 5)[..., :count].copy(), noise(6, 1, 4), noise(6), noise(2, 6, 3)]

    def for_attention(count):
        q, k, v = (noise(2, 5, 8, seed=i)[:, :count] / 2 for i in range(3))
        return [q, k, v, noise(2, 2, 4, 4), -scales(2, 5, 2)[:, :count], scales(2, 5, 2)[:, :count]]

    check_state_window("CausalConvWithState", for_convolution, window, length)
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    check_state_window("LinearAttention", for_attention, window, length, **heads)


@pytest.mark.parametrize("tokens", [(2, 5), (10,)])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(("gate", "width"), [("none", ()), ("softplus", ()), ("sigmoid", (8,))])
def test_gated_delta_net(check_op, tokens, is_packed, gate, width):
    # The keys are short, so that the epsilon of their norm counts.
    size = 1e-3 if gate == "sigmoid" else 1e-6
    parts = [noise(*tokens, 2, 8), noise(*tokens, 2, 8, seed=1) * size, noise(*tokens, 4, 6)]
    if is_packed:
        parts = [np.concatenate([it.reshape(*tokens, -1) for it in parts], -1), None, None]
    gates = [-np.abs(noise(*tokens, 4, *width)), noise(*tokens, 4, seed=1), noise(2, 4, 6, 8)]
    gates += [] if gate == "none" else [noise(4), noise(4, *width, seed=1)]
    settings = {"gate_activation": gate, "beta_activation": "sigmoid", "qk_l2_norm": 1}
    check_op("GatedDeltaNet", [*parts, None, *gates], fed=7, outputs=2, **settings)


def test_products_with_blocks_of_narrow_floats():
    """ONNX Runtime has these only on a GPU, so the formulas are those of its schemas."""
    fp8 = ml_dtypes.float8_e4m3fn
    x, bias, codes, factors = noise(2, 3, 40), noise(5), draw(0, 16, 5, 40), scales(5, 3) * 9
    wide = factors.astype(fp8).astype(np.float32).repeat(16, 1)[:, :40]
    weights = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32) * wide * 0.5
    stored = [codes[:, ::2] + 16 * codes[:, 1::2], factors.astype(fp8).view(np.uint8)]
    inputs = [x, *stored, np.float32(0.5), np.float32(3), bias]
    check_node("MatMulBlockQuantizedFp4Weight", inputs, x @ weights.T + bias, **MICROSOFT)

    values, scale = noise(5, 40).astype(fp8), np.float32(0.25)
    weights = values.astype(np.float32) * factors.repeat(16, 1)[:, :40]
    for given, data in [(None, x), (scale, (x / scale).astype(fp8).astype(np.float32) * scale)]:
        inputs, expected = [x, values, factors, given, bias], data @ weights.T + bias
        check_node("MatMulBlockQuantizedFp8Weight", inputs, expected, block_size=16, **MICROSOFT)


def test_gates(check_op):
    check_op("GatedRMSNorm", [noise(2, 3, 16), noise(8), noise(2, 3, 16, seed=1)])
    check_op("GatedAdd", [noise(2, 3, 8), noise(2, 3, 8, seed=1), noise(2, 3, 1)])
    check_op("ScaledSiLU", [noise(2, 8)], alpha=0.5)


@pytest.mark.parametrize(
    "settings",
    [
        {"activation_type": "relu"},
        {"activation_type": "gelu", "normalize_routing_weights": 1},
        {"activation_type": "silu"},
        {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 0.7},
        {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_beta": 1.0},
    ],
)
@pytest.mark.parametrize("bits", [None, 4, 8])
def test_mixture_of_experts(bits, settings):
    width = 64 if settings["activation_type"] == "swiglu" else 32
    inputs = [noise(2, 3, 32), noise(6, 5)]
    for rows, depth in [(width, 32), (32, 32)]:
        if bits is None:
            inputs += [noise(5, rows, depth) / 4, noise(5, rows)]
        else:
            stored = draw(0, 256, 5, rows, depth * bits // 8)
            inputs += [stored, scales(5, rows) * 2.0 ** (5 - bits), noise(5, rows)]
    more = {} if bits is None else {"expert_weight_bits": bits}
    check_node("QMoE" if bits else "MoE", inputs, fed=2, k=2, **settings, **more, **MICROSOFT)


def test_sparse_mixer_and_a_limit_after_the_activation():
    """ONNX Runtime has these only on a GPU."""
    logits = np.float32([[1, 5, 4.95, 4.9], [-3, -1, -1.01, -9], [2, 0, 1, 7]])
    x, first, second = noise(3, 8), noise(4, 12, 8), noise(4, 8, 6)
    expected = np.zeros_like(x)
    for row, scores in enumerate(logits.copy()):
        sizes = np.abs(scores)
        for expert in np.argsort(-scores)[:2]:
            gaps = scores[expert] - scores
            weight = 1 / np.exp(-gaps[gaps / np.maximum(sizes, scores[expert]) <= 0.02]).sum()
            gate, linear = (first[expert] @ x[row]).reshape(-1, 2).T
            hidden = np.minimum(gate / (1 + np.exp(-gate)), 1.5) * np.clip(linear, -1.5, 1.5)
            expected[row] += weight * second[expert] @ hidden
            scores[expert] = -np.inf
    settings = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.5, "k": 2}
    settings |= {"use_sparse_mixer": 1, "swiglu_limit_after_activation": 1, **MICROSOFT}
    check_node("MoE", [x, logits, first, None, second], expected, fed=2, **settings)


def test_experts_with_packed_zero_points_for_whole_rows():
    inputs = [noise(6, 32), noise(6, 4)]
    for rows, depth in [(64, 32), (32, 32)]:
        inputs += [draw(0, 256, 4, rows, depth // 2), scales(4, rows), None]
    inputs += [None] * 3 + [draw(0, 256, 4, 32), draw(0, 256, 4, 16)]
    settings = {"activation_type": "swiglu", "swiglu_fusion": 1}
    check_node("QMoE", inputs, fed=2, k=2, normalize_routing_weights=1, **settings, **MICROSOFT)


def test_experts_with_weights_in_blocks():
    inputs = [noise(6, 64), noise(6, 4)]
    for rows, depth in [(64, 64), (64, 32)]:
        inputs += [draw(0, 256, 4, rows, depth // 2), scales(4, rows, depth // 16), None]
    inputs += [None] * 3 + [draw(0, 256, 4, 64, 2), draw(0, 256, 4, 64, 1)]
    settings = {"activation_type": "swiglu", "swiglu_fusion": 1, "block_size": 16}
    check_node("QMoE", inputs, fed=2, k=2, normalize_routing_weights=1, **settings, **MICROSOFT)


def stored_experts(form, rows, depth):
    """Weights, scales and a global scale as a QMoE holds them, and the floats that they mean."""
    overall = scales(3)
    if form == "fp8 blocks":
        values, factors = noise(3, rows, depth).astype(ml_dtypes.float8_e4m3fn), scales(3, 3, 3)
        wide = factors.repeat(24, 1).repeat(24, 2)[:, :rows, :depth]
        return values, factors[:, : -(-rows // 24), : -(-depth // 24)], None, values * wide
    if form == "fp8":
        values = noise(3, rows, depth).astype(ml_dtypes.float8_e4m3fn)
        return values, None, overall, values * overall[:, None, None]
    if form == "int3":
        codes, factors = draw(0, 8, 3, rows, depth), scales(3, rows, depth // 32)
        bits = np.unpackbits(codes[..., None], axis=3, count=3, bitorder="little")
        packed = np.packbits(bits.reshape(3, rows, -1), axis=2, bitorder="little")
        return packed, factors, None, (codes - np.float32(4)) * factors.repeat(32, 2)
    size, dtype = (32, ml_dtypes.float8_e8m0fnu) if form == "fp4" else (16, ml_dtypes.float8_e4m3fn)
    codes, factors = draw(0, 16, 3, rows, depth), (scales(3, rows, depth // size) * 9).astype(dtype)
    listed = codes if form == "nvfp4 by rows" else codes.swapaxes(1, 2)
    packed = (listed[..., ::2] + 16 * listed[..., 1::2]).reshape(3, depth, rows // 2)
    wide = factors.astype(np.float32).repeat(size, 2) * overall[:, None, None]
    return packed, factors, overall, codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32) * wide


@pytest.mark.parametrize("form", ["int3", "fp4", "nvfp4", "nvfp4 by rows", "fp8", "fp8 blocks"])
def test_experts_in_the_formats_of_gpus(form):
    """ONNX Runtime's CPU does not read these, so it gets the floats that its schema describes."""
    first, second = stored_experts(form, 64, 64), stored_experts(form, 64, 32)
    data = [noise(5, 64), noise(5, 3)]
    settings = {"fed": 2, "k": 2, "normalize_routing_weights": 1, **MICROSOFT}
    settings |= {"activation_type": "swiglu", "swiglu_fusion": 1}
    floats = [first[3].astype(np.float32), None, second[3].astype(np.float32)]
    (expected,) = run_onnxruntime(*one_node("MoE", data + floats, **settings))
    inputs = [*data, *first[:2], None, *second[:2], *[None] * 8, first[2], second[2]]
    settings |= {"quant_type": form.split()[0], "weights_prepacked": int("rows" in form)}
    settings |= {"block_size": 24} if form == "fp8 blocks" else {}
    if form == "int3":
        settings |= {"quant_type": "int", "expert_weight_bits": 3, "block_size": 32}
    check_node("QMoE", inputs, expected, **settings)


@pytest.mark.parametrize("activation", ["relu2", "geglu"])
def test_activations_of_experts_on_gpus(activation):
    x, first = noise(3, 8), noise(1, 12, 8)
    hidden = np.maximum(x @ first[0].T, 0) ** 2
    if activation == "geglu":
        gate, linear = np.split(x @ first[0].T, 2, axis=1)
        hidden = gate * (1 + np.tanh(0.7978846 * (gate + 0.044715 * gate**3))) / 2 * linear
    second = noise(1, 8, hidden.shape[1])
    settings = {"activation_type": activation, "swiglu_fusion": 2, "fed": 2, **MICROSOFT}
    check_node("MoE", [x, noise(3, 1), first, None, second], hidden @ second[0].T, **settings)


def test_ops_with_their_channels_last():
    """ONNX Runtime runs these only on a GPU, so its standard ops give the answers."""
    x, skip, w, v = noise(2, 8, 5, 6), noise(2, 8), noise(4, 8, 3, 3), noise(8)

    def last(array):
        return np.moveaxis(array, 1, -1).copy()

    (y,) = run_onnxruntime(*one_node("Conv", [x, w, v[:4]], strides=[2, 1]))
    check_node("NhwcConv", [last(x), last(w), v[:4]], last(y), strides=[2, 1], **MICROSOFT)
    total = x + (skip + v)[..., None, None]
    (y,) = run_onnxruntime(*one_node("GroupNormalization", [total, v, -v], 21, num_groups=2))
    check_node("GroupNorm", [last(total), v, -v], last(y), groups=2, activation=0, **MICROSOFT)
    inputs = [last(x), v, -v, skip, v]
    model = one_node("SkipGroupNorm", inputs, outputs=2, groups=2, activation=1, **MICROSOFT)
    check(*model, [last(y / (1 + np.exp(-y))), last(total)])
    check_node("BiasAdd", [last(x), v, last(total)], last(x + total) + v, **MICROSOFT)
    check_node("NhwcMaxPool", [draw(0, 256, 1, 6, 6, 3)], kernel_shape=[2, 3], **MICROSOFT)
    (y,) = run_onnxruntime(*one_node("FastGelu", [skip @ w[:, :, 0, 0].T, v[:4]], **MICROSOFT))
    check_node("GemmFastGelu", [skip, w[:, :, 0, 0].T, v[:4]], y, **MICROSOFT)


def test_experimental_ops(check_op):
    old = {"domain": "", "opset": 9}
    x = noise(2, 3, 7, 8)
    check_op("ImageScaler", [x], scale=0.5, bias=[1.0, 2.0, 3.0], **old)
    check_op("Crop", [x], border=[1, 2, 3, 1], **old)
    check_op("Crop", [x], border=[1, 2, 0, 0], scale=[3, 4], **old)
    check_op("DynamicSlice", [x, ints(1, -5), ints(9, -1), ints(1, 3)], fed=3, **old)
    check_op("ParametricSoftplus", [x], alpha=2.0, beta=0.5, **old)


def text_model(op, domain="", **attributes):
    node = helper.make_node(op, ["x"], ["y"], domain=domain, **attributes)
    strings = helper.make_tensor_value_info("x", TensorProto.STRING, [None])
    return make_model([node], [strings], ["y"], opsets={"": 20, "com.microsoft": 1})


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b", "mark": 1},
        {"tokenexp": "a|ab|[éß]+", "mincharnum": 2},
        {"tokenexp": "."},
        {"separators": [" ", ",+"]},
        {"separators": [" ", "é"], "mincharnum": 2, "mark": 1},
        {"separators": [""], "mark": 1},
    ],
)
def test_tokenizer(settings):
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    model = text_model("Tokenizer", "com.microsoft", **defaults | settings)
    for texts in (["red,, green a ab", "", "café éß x", " b "], ["", ""]):
        check(model, {"x": np.array(texts, object)})


def test_a_bad_regular_expression_is_named():
    with pytest.raises(offramp.ModelError, match=r"'\(a' is not a valid regular expression"):
        load(text_model("RegexFullMatch", pattern="(a"))


@pytest.mark.parametrize("device", DEVICES)
def test_a_regular_expression_does_not_backtrack(device):
    model = load(text_model("RegexFullMatch", pattern="(a+)+b"), device)
    found = model.run({"x": np.array(["a" * 100_000, "aab"], object)})["y"]
    assert found.tolist() == [False, True]
