"""The rarer ways in which com.microsoft's attention ops keep a cache or show their scores."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import DEVICES, assert_close, check, load, noise, one_node, run_onnxruntime

HEADS, KEY_HEADS, HEAD = 4, 2, 16
HIDDEN = HEADS * HEAD
MICROSOFT = {"domain": "com.microsoft", "opset": 1}
ANGLES = noise(64, HEAD // 2)


def with_scores(op, inputs, **settings):
    """ONNX Runtime cannot infer the type of the fourth output."""
    model, feeds = one_node(op, inputs, outputs=4, **MICROSOFT, **settings)
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    return model, feeds


def grouped_inputs(length, capacity, totals, more=None, cache=None):
    batch = len(totals)
    counts = [HEADS, KEY_HEADS, KEY_HEADS]
    inputs = [noise(batch, length, n * HEAD, seed=i) for i, n in enumerate(counts)]
    inputs += cache or [noise(batch, KEY_HEADS, capacity, HEAD, seed=i) for i in range(2)]
    inputs += [np.int32(totals) - 1, np.int32(max(*totals, length)), np.cos(ANGLES), np.sin(ANGLES)]
    return inputs + [(more or {}).get(i) for i in range(9, max(more or [0]) + 1)]


GROUPED = {"fed": 7, "num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}


def check_specified(inputs, queries, rows, open_sizes, **settings):
    """Compares each sample's first `queries` results, and the first `rows` of its caches."""
    settings |= {"outputs": 3, "open_sizes": open_sizes, **GROUPED, **MICROSOFT}
    model, feeds = one_node("GroupQueryAttention", inputs, **settings)
    expected = run_onnxruntime(model, feeds)
    for device in DEVICES:
        found = list(load(model, device).run(feeds).values())
        assert [it.shape for it in found] == [it.shape for it in expected]
        for sample, (count, filled) in enumerate(zip(queries, rows, strict=True)):
            assert_close(found[0][sample, :count], expected[0][sample, :count])
            for i in (1, 2):
                assert_close(found[i][sample, :, :filled], expected[i][sample, :, :filled])


def resident(total, capacity, window):
    at_once = capacity - window + 1
    return total + at_once * (-max(total - capacity, 0) // at_once)


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("capacity", [3, 6])
@pytest.mark.parametrize(
    ("length", "totals"), [(9, [9, 9]), (2, [2, 2]), (1, [7, 3]), (1, [11, 12]), (8, [13])]
)
def test_sliding_cache(open_sizes, capacity, length, totals):
    inputs = grouped_inputs(length, capacity, totals, {10: noise(1, HEADS, length, max(totals))})
    rows = [resident(it, capacity, 3) for it in totals]
    queries = [min(length, it) for it in totals]
    check_specified(inputs, queries, rows, open_sizes, sliding_window_cache=1, local_window_size=3)


@pytest.mark.parametrize("slides", [False, True])
def test_padded_chunks(slides):
    totals, queries, capacity = [7, 2, 5], [4, 2, 0], 5 if slides else 10
    inputs = grouped_inputs(4, capacity, totals, {16: np.int32(queries)})
    rows = [resident(it, capacity, 3) for it in totals]
    check_specified(inputs, queries, rows, False, sliding_window_cache=slides, local_window_size=3)


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize(("length", "totals"), [(3, [3, 3]), (1, [6, 4])])
def test_quantised_cache(open_sizes, bits, mode, length, totals):
    shape = (2, KEY_HEADS, 6, HEAD * bits // 8)
    stored = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    scales = (1 + np.abs(noise(2, 1, KEY_HEADS, 1, HEAD))) / 2**bits * 2
    scales = scales if mode == "PER_CHANNEL" else scales[:, 0, 0, 0, :1]
    cache = list(stored if bits == 4 else stored.view(np.int8))
    inputs = grouped_inputs(length, 6, totals, {12: scales[0], 13: scales[1]}, cache)
    settings = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}
    check_specified(inputs, [length] * 2, totals, open_sizes, **settings)


def test_cache_of_eight_bit_floats():
    """ONNX Runtime has it only on a GPU, so the oracle is a float cache of the same values."""
    fp8, scale = ml_dtypes.float8_e4m3fn, np.float32([0.25])
    stored = list(noise(2, 1, KEY_HEADS, 5, HEAD).astype(fp8))
    inputs = grouped_inputs(1, 5, [5], {12: scale, 13: scale}, stored)
    settings = {"outputs": 3, **GROUPED, **MICROSOFT, "do_rotary": 0}
    plain = [inputs[0], *((it / scale).astype(fp8) for it in inputs[1:3]), *stored]
    plain[1:] = [it.astype(np.float32) * scale for it in plain[1:]]
    y, *caches = run_onnxruntime(*one_node("GroupQueryAttention", plain + inputs[5:7], **settings))
    settings |= {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    model, feeds = one_node("GroupQueryAttention", inputs, **settings)
    found, *kept = load(model).run(feeds).values()
    assert_close([found, *(it.astype(np.float32) * scale for it in kept)], [y, *caches])


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("settings", [{}, {"local_window_size": 2, "softcap": 1.5}])
@pytest.mark.parametrize(("length", "totals"), [(3, [5]), (1, [5, 3])])
def test_grouped_scores(stage, settings, length, totals):
    more = {10: noise(1, HEADS, length, 5), 11: noise(HEADS)}
    inputs = grouped_inputs(length, 5 - length, totals, more)
    check(*with_scores("GroupQueryAttention", inputs, qk_output=stage, **GROUPED, **settings))


def test_scores_of_multi_head_attention():
    inputs = [noise(2, 3, HIDDEN, seed=i) for i in range(3)]
    inputs += [None, np.int32([[1, 1, 0], [1, 1, 1]]), noise(1, HEADS, 3, 3)]
    check(*with_scores("MultiHeadAttention", inputs, fed=3, num_heads=HEADS))


@pytest.mark.parametrize("searches", [False, True])
def test_multi_head_attention_in_a_shared_buffer(searches):
    inputs = [noise(4, 1, HIDDEN, seed=i) for i in range(3)] + [None] * 3
    inputs += [noise(4, HEADS, 7, HEAD, seed=i) for i in range(2)] + [np.int32([4])]
    origins = np.random.default_rng(0).integers(0, 2, (2, 2, 7), np.int32)
    settings = {"fed": 10, "outputs": 3, "num_heads": HEADS, **MICROSOFT}
    model, feeds = one_node("MultiHeadAttention", inputs + [origins] * searches, **settings)
    past = [it[:, :, :4] for it in inputs[6:8]]
    samples = (origins[:, :, :4] + [[[0]], [[2]]]).reshape(4, 1, 4, 1)
    seen = [np.take_along_axis(it, samples, 0) if searches else it.copy() for it in past]
    y, *grown = run_onnxruntime(*one_node("MultiHeadAttention", inputs[:6] + seen, **settings))
    buffers = [it.copy() for it in inputs[6:8]]
    for buffer, rows in zip(buffers, grown, strict=True):
        buffer[:, :, 4] = rows[:, :, 4]
    check(model, feeds, [y, *buffers])


def test_attention_in_a_shared_buffer():
    buffer = noise(2, 2, HEADS, 9, HEAD)
    inputs = [noise(2, 3, HIDDEN), noise(HIDDEN, 3 * HIDDEN) / 8, noise(3 * HIDDEN), None]
    settings = {"outputs": 2, "num_heads": HEADS, "unidirectional": 1, **MICROSOFT}
    y, grown = run_onnxruntime(*one_node("Attention", [*inputs, buffer[..., :4, :]], **settings))
    inputs += [buffer, None, np.int32([4])]
    shared = one_node("Attention", inputs, fed=7, past_present_share_buffer=1, **settings)
    check(*shared, [y, np.concatenate([grown, buffer[..., 7:, :]], axis=3)])
