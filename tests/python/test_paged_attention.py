"""ONNX Runtime has PagedAttention only on a GPU. The oracle is its GroupQueryAttention, which runs
each sequence by itself on a plain copy of its pages."""

import ml_dtypes
import numpy as np
import pytest
from onnx_models import DEVICES, assert_close, check, load, noise, one_node, run_onnxruntime

import offramp

HEADS, KEY_HEADS, HEAD, PAGE, PAGES = 4, 2, 16, 4, 16
ANGLES = noise(64, HEAD // 2)
SHARED = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1}
# The sinks and the scales, by their numbers in PagedAttention and in GroupQueryAttention.
GROUPED_INPUT = {11: 11, 14: 12, 15: 13}


def paged_inputs(lengths=(5, 1, 0, 3), past=(0, 11, 6, 7)):
    """A prompt, a token, a sequence that waits, and a later chunk."""
    counts = [HEADS, KEY_HEADS, KEY_HEADS]
    inputs = [noise(sum(lengths), n * HEAD, seed=i) for i, n in enumerate(counts)]
    inputs += [noise(PAGES, PAGE, KEY_HEADS, HEAD, seed=i) for i in range(2)]
    table = np.random.default_rng(0).permutation(PAGES).reshape(-1, 4)[: len(past)]
    is_used = np.arange(4) * PAGE < np.add(lengths, past)[:, None]
    inputs += [np.int32([0, *np.cumsum(lengths)]), np.int32(past)]
    inputs += [np.int32(np.where(is_used, table, -1)), np.cos(ANGLES), np.sin(ANGLES)]
    return inputs + [None] * 6 + [np.int32([0, 0, 0])]


def paged(inputs, **settings):
    return one_node("PagedAttention", inputs, 1, "com.microsoft", 3, 8, **SHARED | settings)


def by_sequence(inputs, **settings):
    """The results of PagedAttention."""
    offsets, past, table = inputs[5:8]
    pools, results = [it.copy() for it in inputs[3:5]], []
    for start, end, old, pages in zip(offsets, offsets[1:], past, table, strict=False):
        if start == end:
            continue
        total = old + end - start
        page, row = pages[np.arange(total) // PAGE], np.arange(total) % PAGE
        own = [it[None, start:end] for it in inputs[:3]]
        own += [np.nan_to_num(it[None, page, row]).swapaxes(1, 2).copy() for it in pools]
        own += [np.int32([total - 1]), np.int32(total), *inputs[8:10], *[None] * 5]
        if (page < 0).any():
            own[10] = np.tile(np.float32(np.where(page < 0, -1e30, 0)), (1, 1, end - start, 1))
        for source, target in GROUPED_INPUT.items():
            own[target] = inputs[source]
        model = one_node("GroupQueryAttention", own, 1, "com.microsoft", 3, 7, **SHARED | settings)
        y, *caches = run_onnxruntime(*model)
        results.append(y[0])
        is_new = (np.arange(total) >= old) & (page >= 0)
        for pool, cache in zip(pools, caches, strict=True):
            pool[page[is_new], row[is_new]] = cache[0].swapaxes(0, 1)[is_new]
    return [np.concatenate(results), *pools]


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{}, {"do_rotary": 0, "scale": 0.5}, {"rotary_interleaved": 1, "softcap": 1.5}]
    + [{"local_window_size": it} for it in (-1, 1, 4, 5)],
)
def test_sequences_of_all_kinds(open_sizes, settings):
    inputs = paged_inputs()
    check(*paged(inputs, open_sizes=open_sizes, **settings), by_sequence(inputs, **settings))


def test_packed_projections_with_norms_and_sinks():
    inputs = paged_inputs()
    inputs[11:14] = [noise(HEADS), noise(HEAD), noise(HEAD, seed=1)]
    normalised = list(inputs)
    for i in (0, 1):
        x = inputs[i].reshape(-1, HEAD)
        x = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * inputs[12 + i]
        normalised[i] = x.reshape(inputs[i].shape)
    expected = by_sequence(normalised)
    inputs[:3] = [np.concatenate(inputs[:3], 1), None, None]
    check(*paged(inputs, qk_norm_epsilon=0.1), expected)


def test_tokens_that_see_later_ones():
    inputs = paged_inputs()
    check(*paged(inputs, is_causal=0), by_sequence(inputs, causal=0))


def test_a_window_without_causality_bounds_only_the_past():
    """With equal scores, a token gets the mean of the values that it sees."""
    inputs = paged_inputs([6], [0])
    inputs[0] *= 0
    values = inputs[2].reshape(6, KEY_HEADS, HEAD).repeat(HEADS // KEY_HEADS, 1).reshape(6, -1)
    model, feeds = paged(inputs, is_causal=0, local_window_size=2)
    expected = np.stack([values[max(i - 1, 0) :].mean(0) for i in range(6)])
    assert_close(load(model).run(feeds)["y0"], expected)


def test_a_ring_of_pages():
    inputs = paged_inputs([3], [12])
    inputs[7][0] = [9, 2, 9, 2]
    check(*paged(inputs, local_window_size=5), by_sequence(inputs, local_window_size=5))


def test_unmapped_pages_and_unused_rows_may_hold_anything():
    inputs = paged_inputs([2, 3], [9, 3])
    inputs[7][:] = [[3, -1, 5, -1], [7, -1, -1, -1]]
    for pool in inputs[3:5]:
        pool[[0, -1]] = pool[5, 3] = np.nan
    check(*paged(inputs), by_sequence(inputs))


def test_slot_mapping():
    """The first token's rows are in the cache already, so its keys and values do not count."""
    inputs = paged_inputs([3], [2])
    expected = by_sequence(inputs)
    first, second = inputs[7][0, :2]
    for i in (1, 2):
        inputs[i][0] = 99
        inputs[2 + i][first, 2] = expected[i][first, 2]
    inputs[10] = np.int32([-1, first * PAGE + 3, second * PAGE])
    check(*paged(inputs), expected)


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_tokens(lengths):
    inputs = paged_inputs(lengths, lengths)
    check(*paged(inputs, open_sizes=True), [inputs[0], *inputs[3:5]])


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
def test_quantised_pools(bits, mode):
    inputs = paged_inputs()
    shape = (2, PAGES, PAGE, KEY_HEADS, HEAD * bits // 8)
    stored = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    inputs[3:5] = stored if bits == 4 else stored.view(np.int8)
    scales = (1 + np.abs(noise(2, KEY_HEADS, 1, HEAD))) / 2**bits * 2
    scales[1, ..., 2] = inputs[2][:, 2::HEAD] = 0  # A channel that is always zero.
    inputs[14:16] = scales if mode == "PER_CHANNEL" else scales[:, 0, 0, :1]
    modes = {"k_quant_type": mode, "v_quant_type": mode}
    types = {"k_cache_dtype": f"int{bits}", "v_cache_dtype": f"int{bits}"}
    check(*paged(inputs, **modes, **types), by_sequence(inputs, kv_cache_bit_width=bits, **modes))


def test_pools_of_eight_bit_floats():
    fp8, scale = ml_dtypes.float8_e4m3fn, np.float32([0.25])
    inputs = paged_inputs()
    codes = [(it / scale).astype(fp8) for it in inputs[1:5]]
    rounded = [it.astype(np.float32) * scale for it in codes]
    expected = by_sequence([inputs[0], *rounded, *inputs[5:]], do_rotary=0)
    inputs[3:5], inputs[14:16] = codes[2:], [scale, scale]
    model, feeds = paged(inputs, do_rotary=0, k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR")
    y, *pools = load(model).run(feeds).values()
    assert_close([y, *(it.astype(np.float32) * scale for it in pools)], expected)


def converted(arrays, source, target):
    return [it.astype(target) if it is not None and it.dtype == source else it for it in arrays]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bits(dtype):
    inputs = converted(paged_inputs(), np.float32, dtype)
    expected = by_sequence(converted(inputs, dtype, np.float32))
    model, feeds = paged(inputs)
    for device in DEVICES:
        for found, exact in zip(load(model, device).run(feeds).values(), expected, strict=True):
            assert found.dtype == dtype
            step = float(ml_dtypes.finfo(dtype).eps) * np.abs(exact).max()
            np.testing.assert_allclose(found.astype(np.float32), exact, rtol=0, atol=step)


def test_memory_follows_the_sequences():
    """Nothing is larger than a pool: not a widened pool, nor the sequences padded to one length."""
    lengths, past = [200] + [1] * 63, [0] + [1] * 62 + [400]
    inputs = paged_inputs([sum(lengths)], [0])
    inputs[3:5] = noise(2, 2**14, PAGE, KEY_HEADS, HEAD)
    table = np.arange(64 * 256, dtype=np.int32).reshape(64, 256)
    inputs[5:10] = [np.int32([0, *np.cumsum(lengths)]), np.int32(past), table, None, None]
    model, feeds = paged(converted(inputs, np.float32, np.float16), do_rotary=0)
    limited = load(model, limits=offramp.Limits(max_allocation=feeds["x3"].nbytes * 3 // 2))
    found = limited.run(feeds)["y0"]
    np.testing.assert_array_equal(found[0, :HEAD], feeds["x2"][0, :HEAD])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("x5", 0, 1, "cumulative lengths"),
        ("x5", 4, 8, "cumulative lengths"),
        ("x5", 2, 99, "cumulative lengths"),
        ("x5", 2, -99, "cumulative lengths"),
        ("x6", 1, -1, "past_seqlens"),
        ("x6", 1, 16, "past_seqlens"),
        ("x6", 1, 2**31 - 1, "past_seqlens"),
        ("x7", (1, 0), PAGES, "block_table entries"),
    ],
)
def test_bad_inputs(device, name, index, value, message):
    model, feeds = paged(paged_inputs())
    loaded, bad = load(model, device), feeds[name].copy()
    bad[index] = value
    with pytest.raises(offramp.InputError, match=message):
        loaded.run(feeds | {name: bad})
    assert_close(list(loaded.run(feeds).values()), by_sequence(paged_inputs()))


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (1, noise(8, KEY_HEADS * HEAD), "expected 9, found 8"),
        (3, np.zeros((PAGES, PAGE, KEY_HEADS, HEAD), np.int8), "a cache of int8"),
        (4, noise(PAGES, 2, KEY_HEADS, HEAD), "value cache"),
        (6, np.int32([0]), "past_seqlens"),
        (7, np.int32([[0]]), "block_table"),
        (10, np.full(9, PAGES * PAGE, np.int32), "slot_mapping"),
    ],
)
def test_bad_models(index, value, message):
    inputs = paged_inputs()
    inputs[index] = value
    with pytest.raises(offramp.ModelError, match=message):
        load(paged(inputs, do_rotary=0)[0])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("kv_cache_layout", "LATENT", "LATENT"),
        ("rotary_offset", 8, "rotary_offset"),
        ("v_head_size", 8, "v_head_size"),
        ("k_cache_dtype", "float4e2m1", "float4e2m1"),
        ("k_quant_type", "PER_TOKEN", "PER_TOKEN"),
        ("qk_rotation", "HADAMARD", "qk_rotation"),
    ],
)
def test_refused_options(name, value, message):
    with pytest.raises(offramp.UnsupportedError, match=message):
        load(paged(paged_inputs(), **{name: value})[0])
