"""A session gives what passing the state in and out gives, on every device."""

import copy
import functools
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import decoders
import numpy as np
import onnxruntime
import pytest
from decoders import Stateless, inputs_for, tokens_after
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_models import load, noise, one_node
from small_models import assert_agrees, needs_test_device, skip_unless_available

import offramp

IN_PLACE = ["cpu", "cuda", "vulkan", "opencl"]
FORMS = {
    "grouped": decoders.grouped,
    "window": lambda: decoders.grouped(local_window_size=5, softcap=3.0),
    "four_bits": lambda: decoders.grouped(four_bits={}),
    "grouped_half": lambda: decoders.grouped(np.float16),
    "spelled": decoders.spelled,
    "spelled_half": lambda: decoders.spelled(np.float16),
}


@functools.cache
def proto(form):
    return FORMS[form]()


@functools.cache
def loaded(form, device="cpu"):
    if device != "reference":
        skip_unless_available(device)
    return load(proto(form), device, fallback="forbid" if device in IN_PLACE else "allow")


def in_onnxruntime(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [it.name for it in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def assert_same_state(session, expected, share=1e-4):
    state = session.get_state()
    assert list(state) == list(expected)
    for name, rows in expected.items():
        assert_agrees(state[name], rows, share=share)


@pytest.mark.parametrize("device", [*IN_PLACE, "reference", "openvino"])
@pytest.mark.parametrize("form", FORMS)
def test_a_prompt_and_tokens_agree_with_onnxruntime(form, device):
    model, session = proto(form), loaded(form, device).session()
    expected = Stateless(in_onnxruntime(model), model, batch=1)
    # ONNX Runtime rounds to 16 bits after every op.
    share = 1e-2 if "half" in form else 1e-4
    for count in (9, 1, 1, 9):
        inputs = tokens_after(model, session.length, count)
        outputs = session.run(inputs)
        assert list(outputs) == ["logits"]
        assert_agrees(outputs["logits"], expected.step(inputs), share=share)
    assert_same_state(session, expected.state, share)


@pytest.mark.parametrize("device", IN_PLACE)
@pytest.mark.parametrize("form", ["grouped", "window", "grouped_half"])
@pytest.mark.parametrize("capacity", [21, 300])
def test_past_and_present_may_be_one_buffer(form, device, capacity):
    model, session = loaded(form, device), loaded(form, device).session()
    caches = {
        name: np.full((*it.shape[:2], capacity, it.shape[3]), np.nan, it.dtype)
        for name, it in Stateless(None, proto(form), 1).state.items()
    }
    out = {name.replace("past_key_values", "present"): it for name, it in caches.items()}
    for count in (9, 1, 1, 9):
        inputs = tokens_after(proto(form), session.length, count)
        found = model.run(inputs | caches, out=out)["logits"]
        assert_agrees(found, session.run(inputs)["logits"], share=1e-3)
    assert_same_state(session, {name: it[:, :, :20] for name, it in caches.items()}, 1e-3)
    # A copy would have zeros there. Other devices have to copy, as the buffers are the host's.
    assert device != "cpu" or all(np.isnan(it[:, :, 20:]).all() for it in caches.values())
    swapped = dict(zip(out, reversed(caches.values()), strict=True))
    with pytest.raises(offramp.InputError, match="overlaps"):
        model.run(inputs | caches, out=swapped)


@pytest.mark.parametrize("device", IN_PLACE)
@pytest.mark.parametrize("form", ["grouped", "spelled", "four_bits"])
def test_the_cache_is_written_in_place_on_the_device(form, device):
    model = loaded(form, device)
    inputs = tokens_after(proto(form), 0, 1) | Stateless(None, proto(form), 1).state
    steps = [(it.device, it.kernel.split(" (")[0]) for it in model.profile(inputs, 1).steps]
    merged = steps.count((device, "rotary and cache write"))
    assert steps.count((device, "cache write")) + 2 * merged == (2 if form == "spelled" else 4)
    assert merged == 2 or device == "cpu" or form == "spelled"
    assert any("int4" in kernel for _, kernel in steps) == (form == "four_bits")
    assert not [it for it in model.explain().transfers if "past" in it.value]


ACTIONS = st.one_of(
    st.tuples(st.just("run"), st.sampled_from([1, 1, 5, 130])),
    st.tuples(st.sampled_from(["rewind", "fail"]), st.floats(0, 1)),
    st.tuples(st.sampled_from(["copy", "swap", "reset", "restore"]), st.none()),
)


@pytest.mark.parametrize("device", IN_PLACE)
@pytest.mark.parametrize("form", ["grouped", "spelled"])
def test_any_series_of_calls_equals_the_stateless_model(form, device):
    model, plain = proto(form), load(proto(form), disable=["in_place_caches"])
    tested = loaded(form, device)

    @settings(max_examples=40 if device == "cpu" else 4, deadline=None, derandomize=True)
    @given(st.lists(ACTIONS, min_size=4, max_size=12))
    def check(actions):
        session, expected = tested.session(), Stateless(plain.run, model, batch=2)
        other = (session.copy(), copy.copy(expected))
        for seed, (action, amount) in enumerate([*actions, ("run", 1)]):
            if action == "run" and expected.length + amount < decoders.TINY.context:
                inputs = tokens_after(model, expected.length, amount, 2, seed)
                assert_agrees(session.run(inputs)["logits"], expected.step(inputs))
            elif action == "fail":
                inputs = tokens_after(model, expected.length, 5, 2, seed)
                inputs["input_ids"][1, int(amount * 4)] = 10**6
                # A GPU writes the caches before it reports the bad token.
                with pytest.raises(offramp.InputError, match="out of range"):
                    session.run(inputs)
            elif action == "rewind":
                length = int(amount * expected.length)
                session.rewind(length)
                expected.rewind(length)
            elif action == "reset":
                session.reset()
                expected.rewind(0)
            elif action == "copy":
                other = (session.copy(), copy.copy(expected))
            elif action == "swap":
                (session, expected), other = other, (session, expected)
            elif action == "restore":
                state, session = session.get_state(), tested.session()
                session.set_state(state)
            assert session.length == expected.length
        assert_same_state(session, expected.state)

    check()


@pytest.mark.parametrize("device", IN_PLACE)
@pytest.mark.parametrize("form", ["grouped", "spelled"])
def test_a_padded_batch(form, device):
    """GroupQueryAttention wants the padding on the right, and then writes over it."""
    model, session = proto(form), loaded(form, device).session()
    expected = Stateless(in_onnxruntime(model), model, batch=2)
    mask = np.array([[1] * 5, [1, 1, 0, 0, 0] if form == "grouped" else [0, 0, 0, 1, 1]])
    ids = np.arange(10).reshape(2, 5)
    for _ in range(3):
        inputs = inputs_for(model, ids, mask)
        if session.length:
            before = session.get_state()
            with pytest.raises(offramp.InputError):
                session.run(inputs | {"input_ids": ids + np.array([[0], [99]])})
            assert_same_state(session, before, share=0)
        is_real = mask[:, -ids.shape[1] :] == 1
        assert_agrees(session.run(inputs)["logits"][is_real], expected.step(inputs)[is_real])
        ids, mask = ids[:, :1] + 7, np.pad(mask, [(0, 0), (0, 1)], constant_values=1)


@pytest.mark.parametrize("device", IN_PLACE)
@pytest.mark.parametrize("form", ["grouped", "spelled_half"])
def test_runs_without_a_session_give_the_same_bits(form, device):
    model, session = proto(form), loaded(form, device).session()
    expected = Stateless(loaded(form, device).run, model, batch=1)
    for count in (9, 1, 1):
        inputs = tokens_after(model, session.length, count)
        np.testing.assert_array_equal(session.run(inputs)["logits"], expected.step(inputs))
    assert_same_state(session, expected.state, share=0)


@pytest.mark.parametrize("device", [*IN_PLACE, "reference"])
def test_only_the_last_logits(device):
    model = loaded("grouped", device)
    inputs = tokens_after(proto("grouped"), 0, 9)
    every = model.session().run(inputs)["logits"]
    for kept in (1, 20):
        assert_agrees(model.session().run(inputs, logits_to_keep=kept)["logits"], every[:, -kept:])


def test_a_cache_that_more_than_attention_reads_is_passed_on_whole():
    model = decoders.spelled(extra_output=", weights")
    session, expected = load(model).session(), Stateless(in_onnxruntime(model), model, batch=1)
    for length, count in [(0, 6), (4, 1), (5, 2)]:
        session.rewind(length)
        expected.rewind(length)
        inputs = tokens_after(model, length, count)
        outputs = session.run(inputs)
        assert outputs["weights"].shape == (1, 4, count, length + count)
        assert_agrees(outputs["logits"], expected.step(inputs))


@pytest.mark.parametrize("device", IN_PLACE)
def test_a_merged_decoder_keeps_the_cache_of_its_encoder(device):
    skip_unless_available(device)
    model = decoders.merged()
    session, run = load(model, device).session(), in_onnxruntime(model)
    heard = {"encoder_hidden_states": noise(1, 1, 5, 8)}
    own = cross = np.zeros((1, 1, 0, 8), np.float32)
    for length, ids in [(0, [1, 2]), (2, [3]), (1, [4]), (2, [5]), (0, [6])]:
        session.rewind(length)
        inputs = heard | {"input_ids": np.array([ids])}
        state = {"decoder": own[:, :, :length], "encoder": cross}
        expected = run(
            inputs
            | {f"past_key_values.0.{side}.key": rows for side, rows in state.items()}
            | {"use_cache_branch": np.array([length > 0])}
        )
        own = expected["present.0.decoder.key"]
        cross = cross if length else expected["present.0.encoder.key"]
        assert_agrees(session.run(inputs)["logits"], expected["logits"])


@pytest.mark.parametrize("device", IN_PLACE)
def test_a_merged_decoder_writes_its_own_cache_in_place(device):
    skip_unless_available(device)
    proto = decoders.merged_attention()
    model, run = load(proto, device), in_onnxruntime(proto)
    session = model.session()
    state = dict.fromkeys(["past_key", "past_value"], np.zeros((1, 1, 0, 8), np.float32))
    for length, ids in [(0, [1, 2]), (2, [3]), (3, [4, 5]), (1, [6]), (0, [7]), (1, [8])]:
        session.rewind(length)
        inputs = {"input_ids": np.array([ids])}
        whole = inputs | {name: rows[:, :, :length] for name, rows in state.items()}
        whole["use_cache_branch"] = np.array([length > 0])
        expected = run(whole)
        state = {f"past_{part}": expected[f"present_{part}"] for part in ("key", "value")}
        assert_agrees(session.run(inputs)["logits"], expected["logits"])
        assert_agrees(model.run(whole)["present_value"], expected["present_value"])
    assert any("cache write" in step.kernel for step in model.profile(whole, 1).steps)


@pytest.mark.parametrize("device", [*IN_PLACE, "reference", "openvino", "halide"])
def test_recurrent_state_starts_from_zeros(device):
    if device != "reference":
        skip_unless_available(device)
    model = decoders.recurrent()
    session = load(model, device, fallback="allow").session(state={"h": "hN"})
    x = noise(2, 6, 3)
    whole = in_onnxruntime(model)({"x": x, "h": np.zeros((1, 2, 4), np.float32)})
    for _ in range(2):
        parts = [session.run({"x": x[:, i : i + 2]})["y"] for i in (0, 2, 4)]
        assert_agrees(np.concatenate(parts), whole["y"])
        assert_same_state(session.copy(), {"h": whole["hN"]})
        session.reset()
        assert session.get_state() == {}


@needs_test_device
def test_the_state_does_not_cross_to_the_host():
    model, _ = one_node("Add", [noise(4), noise(4)], fed=2)
    session = load(model, "test").session(state={"x1": "y0"})
    for _ in range(3):
        assert session.run({"x0": noise(4)}) == {}
    assert_agrees(session.get_state()["x1"], 3 * noise(4))


def test_threads_with_a_session_each():
    model = loaded("grouped")

    def decode(seed):
        session = model.session()
        steps = [tokens_after(proto("grouped"), length, 1, seed=seed % 2) for length in range(20)]
        return np.concatenate([session.run(inputs)["logits"] for inputs in steps])

    with ThreadPoolExecutor(8) as pool:
        for found, expected in zip(
            pool.map(decode, range(8)), itertools.cycle(map(decode, (0, 1)))
        ):
            np.testing.assert_array_equal(found, expected)


def test_sessions_count_towards_max_memory():
    model = load(proto("grouped"), limits=offramp.Limits(max_memory=500_000))
    inputs = tokens_after(proto("grouped"), 0, 1)
    for _ in range(1000):
        model.session().run(inputs)
    sessions = [model.session() for _ in range(4)]
    with pytest.raises(offramp.DeviceError, match="max_memory"):
        for session in sessions:
            session.run(inputs)
    assert [session.length for session in sessions] == [1, 1, 0, 0]
    del sessions[:2]
    sessions[0].run(inputs)


def test_a_session_outlives_its_model_and_sees_new_weights():
    model = load(proto("spelled"))
    session = model.session()
    session.run(tokens_after(proto("spelled"), 0, 3))
    twin, inputs = session.copy(), tokens_after(proto("spelled"), 3, 1)
    before = twin.run(inputs)["logits"]
    model.set_weights({"head": 2 * model.weight("head")})
    del model, twin
    assert_agrees(session.run(inputs)["logits"], 2 * before)


def test_errors_name_their_cause():
    streaming = load(decoders.recurrent())
    for state, message in [
        (None, r"usual names.*\[x, h\].*\[y, hN\].*state="),
        ({"g": "hN"}, "unknown input 'g'"),
        ({"h": "y"}, "output 'y' is .* cannot feed"),
        (["h", "hN"], "expected a dict"),
    ]:
        with pytest.raises(offramp.InputError, match=message):
            streaming.session(state)
    session = loaded("grouped").session()
    session.run(tokens_after(proto("grouped"), 0, 3))
    past = "past_key_values.0.key"
    for call, message in [
        (lambda: session.rewind(4), "from 0 to 3"),
        (lambda: session.run(tokens_after(proto("grouped"), 5, 1)), "the cache holds 3"),
        (lambda: session.run(tokens_after(proto("grouped"), 3, 1, batch=2)), "batch"),
        (lambda: session.run({past: noise(1, 2, 0, 16)}), "use set_state"),
        (lambda: session.set_state({past: noise(1, 3, 0, 16)}), f"state '{past}': expected"),
        (lambda: session.set_state({"input_ids": [[1]]}), "unknown state"),
    ]:
        with pytest.raises(offramp.InputError, match=message):
            call()
    assert session.length == 3


@pytest.mark.parametrize("four_bits", [None, {}])
def test_a_decoder_keeps_only_its_packed_weights(tmp_path, four_bits):
    shape = decoders.llama.Shape(
        64, width=1024, hidden=4096, layers=2, heads=8, key_heads=2, context=64
    )
    path = tmp_path / "model.onnx"
    path.write_bytes(decoders.llama.make_llama(shape, four_bits=four_bits).SerializeToString())
    script = """if True:
        import re, sys, offramp
        def resident():
            return 1024 * int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1])
        load = offramp.load
        before = resident()
        model = load(sys.argv[1], "cpu")
        print(resident() - before)"""
    grown = int(subprocess.check_output([sys.executable, "-c", script, path]))
    assert grown < 1.4 * path.stat().st_size
