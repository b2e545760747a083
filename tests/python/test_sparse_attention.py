"""SparseAttention, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx_models import DEVICES, assert_close, load, noise, one_node

import offramp

HEADS, KEY_HEADS, HEAD, BLOCK, BLOCKS = 4, 2, 16, 16, 5
CAPACITY = BLOCK * BLOCKS
ANGLES = noise(CAPACITY, HEAD // 2)


def layouts():
    """Each block sees itself and every second or third earlier block."""
    row, column = np.ogrid[:BLOCKS, :BLOCKS]
    masks = [(column == row) | (column < row) & (column % step == step - 2) for step in (2, 3)]
    offsets = np.int32([np.r_[0, it.sum(1).cumsum()] for it in masks])
    columns = np.full((2, offsets.max()), -1, np.int32)
    for listed, mask in zip(columns, masks, strict=True):
        listed[: mask.sum()] = mask.nonzero()[1]
    return [offsets, columns]


def sparse_inputs(length, totals):
    batch, counts = len(totals), [HEADS, KEY_HEADS, KEY_HEADS]
    inputs = [noise(batch, length, n * HEAD, seed=i) for i, n in enumerate(counts)]
    inputs += [noise(batch, KEY_HEADS, CAPACITY, HEAD, seed=i) for i in range(2)]
    inputs += [*layouts(), np.int32(max(*totals, length)), np.int32(totals)]
    return [*inputs, np.cos(ANGLES), np.sin(ANGLES)]


def sparse(inputs, **settings):
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "sparse_block_size": BLOCK}
    return one_node("SparseAttention", inputs, 1, "com.microsoft", 3, 9, **heads | settings)


def in_onnxruntime(model, feeds):
    """It insists that each present is the very buffer of its past."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(it.copy()) for name, it in feeds.items()
    }
    binding = session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("length", "totals", "settings"),
    [
        (70, [70, 70], {"do_rotary": 1}),
        (1, [80, 33], {"do_rotary": 1, "rotary_interleaved": 1}),
        (20, [50, 79], {"do_rotary": 1}),
        (20, [79], {"scale": 0.5}),
    ],
)
def test_against_onnxruntime(open_sizes, is_packed, length, totals, settings):
    inputs = sparse_inputs(length, totals)
    if is_packed:
        inputs[:3] = [np.concatenate(inputs[:3], -1), None, None]
    model, feeds = sparse(inputs, open_sizes=open_sizes, **settings)
    results = [list(load(model, device).run(feeds).values()) for device in DEVICES]
    # ONNX Runtime is right only for the longest sample of a batch, so it gets them one by one.
    for sample, total in enumerate(totals):
        alone = sparse_inputs(length, [total])
        alone[:5] = [None if it is None else it[[sample]] for it in inputs[:5]]
        y, *caches = in_onnxruntime(*sparse(alone, **settings))
        for found, *kept in results:
            assert_close(found[sample], y[0])
            assert_close(
                [it[sample, :, :total] for it in kept], [it[0, :, :total] for it in caches]
            )


def test_a_padded_prompt_gives_what_the_short_one_does():
    inputs = sparse_inputs(60, [60, 41])
    alone = sparse_inputs(41, [41])
    alone[:3] = [it[1:, :41] for it in inputs[:3]]
    expected = in_onnxruntime(*sparse(alone, do_rotary=1))[0]
    model, feeds = sparse(inputs, do_rotary=1)
    for device in DEVICES:
        assert_close(load(model, device).run(feeds)["y0"][1:, :41], expected)


@pytest.mark.parametrize("device", DEVICES)
def test_chunks_in_a_session_give_what_one_prompt_does(device):
    inputs = sparse_inputs(70, [70])
    model, feeds = sparse(inputs, do_rotary=1)
    expected = in_onnxruntime(model, feeds)[0]
    for i, port in enumerate(model.graph.input[:5]):
        port.type.tensor_type.shape.dim[1 if i < 3 else 2].dim_param = "new" if i < 3 else "past"
    session = load(model, device).session(state={"x3": "y1", "x4": "y2"})
    for start, end in [(0, 30), (30, 31), (31, 70)]:
        chunk = {f"x{i}": inputs[i][:, start:end] for i in range(3)}
        chunk |= {"x5": inputs[5], "x6": inputs[6], "x7": np.array(end, np.int32)}
        found = session.run(chunk | {"x8": np.int32([end])})["y0"]
        assert_close(found, expected[:, start:end])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("x5", (0, 3), -1, "block_row_indices"),
        ("x5", (1, 3), 99, "block_row_indices"),
        ("x6", (0, 2), BLOCKS, "block_col_indices"),
        ("x6", (0, 2), -1, "block_col_indices"),
        ("x7", (), CAPACITY + 1, "the layouts cover"),
        ("x8", 0, 41, "key_total_sequence_lengths"),
        ("x8", 0, -1, "key_total_sequence_lengths"),
    ],
)
def test_bad_inputs(device, name, index, value, message):
    model, feeds = sparse(sparse_inputs(40, [40]), do_rotary=1)
    feeds[name][index] = value
    with pytest.raises(offramp.InputError, match=message):
        load(model, device).run(feeds)


def test_blocks_of_no_size():
    with pytest.raises(offramp.ModelError, match="sparse_block_size"):
        load(sparse(sparse_inputs(1, [1]), sparse_block_size=0)[0])


def test_the_caches_are_written_in_place():
    inputs = sparse_inputs(1, [CAPACITY])
    model, feeds = sparse(inputs, do_rotary=1)
    for i, name in enumerate(["key", "value"]):
        past, present = model.graph.input[3 + i], model.graph.output[1 + i]
        past.type.tensor_type.shape.dim[2].dim_param = "past"
        model.graph.node[0].input[3 + i] = past.name = f"past_{name}"
        model.graph.node[0].output[1 + i] = present.name = f"present_{name}"
        feeds[past.name] = feeds.pop(f"x{3 + i}")
    loaded = load(model)
    assert sum("cache write" in it.kernel for it in loaded.profile(feeds, 1).steps) == 2
    assert_close(loaded.run(feeds)["y0"], in_onnxruntime(*sparse(inputs, do_rotary=1))[0])
