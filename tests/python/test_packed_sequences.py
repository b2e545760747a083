"""The recurrent and rotary ops of com.microsoft on sequences that lie end to end."""

import numpy as np
import pytest
from onnx_models import DEVICES, check, load, noise, one_node, run_onnxruntime

import offramp

MICROSOFT = {"domain": "com.microsoft", "opset": 1}
OFFSETS = np.int32([0, 5, 6, 8])
COUNTS = np.int32([2, 9, -1])


@pytest.fixture(params=[False, True], ids=["fixed", "open"])
def sizes(request):
    return {"open_sizes": request.param}


def convolution(offsets=OFFSETS, kernel=4, dilation=1, more=(), **settings):
    past = noise(len(offsets) - 1, 6, (kernel - 1) * dilation)
    inputs = [noise(8, 6), noise(6, 1, kernel), offsets, noise(6), past, *more]
    settings = {"fed": 6, "outputs": 2, "dilation": dilation} | MICROSOFT | settings
    return one_node("VarlenCausalConvWithState", inputs, **settings)


def delta_net(offsets=OFFSETS, width=(), more=(), is_packed=False, has_state=True, **settings):
    parts = [noise(8, 2, 8), noise(8, 2, 8, seed=1), noise(8, 4, 6)]
    if is_packed:
        parts = [np.concatenate([it.reshape(8, -1) for it in parts], -1), None, None]
    batch = 2 if offsets is None else len(offsets) - 1
    state = noise(batch, 4, 6, 8) if has_state else None
    inputs = [*parts, offsets, noise(8, 4, *width), noise(8, 4, seed=1), state]
    inputs += [noise(4), noise(4, *width, seed=1), *more]
    gates = {"gate_activation": "sigmoid" if width else "qwen", "beta_activation": "sigmoid"}
    settings = {"fed": 11, "outputs": 2, "qk_l2_norm": 1} | gates | MICROSOFT | settings
    return one_node("GatedDeltaNet", inputs, **settings)


@pytest.mark.parametrize(("kernel", "dilation"), [(4, 1), (3, 2), (1, 1)])
@pytest.mark.parametrize("activation", ["none", "silu"])
def test_convolution(sizes, kernel, dilation, activation):
    check(*convolution(OFFSETS, kernel, dilation, activation=activation, **sizes))


def test_captured_inputs_of_a_convolution(sizes):
    check(*convolution(more=[COUNTS], outputs=3, state_update_capacity=3, **sizes))


@pytest.mark.parametrize("form", [{}, {"is_packed": True}, {"has_state": False}, {"width": (8,)}])
def test_gated_delta_net(sizes, form):
    check(*delta_net(**form, **sizes))


@pytest.mark.parametrize("active", [0, 1])
@pytest.mark.parametrize("width", [(), (8,)])
@pytest.mark.parametrize(
    ("offsets", "counts", "captured"), [(OFFSETS, COUNTS, [2, 1, 0]), (None, COUNTS[:2], [2, 3])]
)
def test_captured_updates(sizes, active, width, offsets, counts, captured):
    """Only the captured steps are specified, unless capturing is off."""
    more = [counts, np.int32([active])]
    model, feeds = delta_net(offsets, width, more, outputs=3, state_update_capacity=3, **sizes)
    y, state, updates = run_onnxruntime(model, feeds)
    is_captured = np.arange(3) < np.array(captured)[:, None]
    widths = [4 * np.prod(width, dtype=int), 2 * 8, 4 * 6]
    is_specified = np.concatenate([is_captured.repeat(it, 1) for it in widths], 1)
    check(model, feeds, [y, state, np.where(is_specified | (not active), updates, 0)])


@pytest.mark.parametrize("rule", ["linear", "gated", "delta"])
def test_captured_updates_of_the_other_rules(rule):
    parts = [noise(8, 2, 8), noise(8, 2, 8, seed=1), noise(8, 4, 6), np.int32([0, 5, 8])]
    decay = -np.abs(noise(8, 4)) if rule == "gated" else None
    beta = np.abs(noise(8, 4)) / 3 if rule == "delta" else None
    inputs = [*parts, decay, beta, noise(2, 4, 6, 8), None, None, np.int32([2, 2])]
    settings = {"update_rule": rule, "qk_l2_norm": 1, "state_update_capacity": 2}
    check(*one_node("GatedDeltaNet", inputs, fed=10, outputs=3, **settings, **MICROSOFT))


@pytest.mark.parametrize(("op", "state"), [(convolution, "x4"), (delta_net, "x6")])
def test_an_empty_sequence_keeps_its_state(op, state):
    model, feeds = op(np.int32([0, 5, 5, 6, 8, 8]))
    smaller, given = op()
    y, states = run_onnxruntime(smaller, given | {state: feeds[state][[0, 2, 3]]})
    expected = feeds[state].copy()
    expected[[0, 2, 3]] = states
    check(model, feeds, [y, expected])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", [convolution, delta_net])
@pytest.mark.parametrize("offsets", [[1, 5, 6, 8], [0, 5, 6, 9], [0, 6, 5, 8], [0, 99, 5, 8]])
def test_bad_offsets(device, op, offsets):
    model, feeds = op(np.int32(offsets))
    with pytest.raises(offramp.InputError, match="cumulative length"):
        load(model, device).run(feeds)


@pytest.mark.parametrize("op", [convolution, delta_net])
def test_bad_captures(op):
    for capacity, more, message in [
        (9, [COUNTS], "state_update_capacity"),
        (2, [], "is missing"),
        (2, [COUNTS[:2]], "capture counts"),
    ]:
        with pytest.raises(offramp.ModelError, match=message):
            load(op(more=more, state_update_capacity=capacity)[0])


def test_a_convolution_refuses_changing_kernels():
    model, _ = convolution(kernel=2, more=[None, noise(8, 2, 6), noise(8, 1)])
    with pytest.raises(offramp.UnsupportedError, match="kernel_delta"):
        load(model)


@pytest.mark.parametrize(
    ("op", "streams", "settings"),
    [
        ("RotaryEmbedding", (), {}),
        ("MRotaryEmbedding", (3,), {"mrope_section": [2, 1, 1]}),
        ("MRotaryEmbedding", (3,), {"mrope_section": [2, 1, 1], "scale": 1.5}),
    ],
)
def test_rotations_of_more_tokens_than_positions(sizes, op, streams, settings):
    positions = np.random.default_rng(0).integers(0, 4, (*streams, 1, 9))
    inputs = [noise(1, 9, 32), positions, np.cos(noise(4, 4)), np.sin(noise(4, 4))]
    partial = {"num_heads": 2, "rotary_embedding_dim": 8, "is_packed_batching": 1}
    check(*one_node(op, inputs, fed=2, **partial, **settings, **sizes, **MICROSOFT))
