"""Inputs as people really have them, and the messages for those that cannot work."""

import ml_dtypes
import numpy as np
import pytest
from small_models import AFFINE, identity, parse

import offramp

X = np.arange(12, dtype=np.float32).reshape(4, 3) - 5


def unaligned(array):
    storage = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    storage[...] = array
    return storage


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X.astype(">f4"),
        X.astype(np.float64),
        X.astype(np.float16),
        X[::-1, ::-1],
        X[::2],
        np.broadcast_to(X[0], (4, 3)),
        unaligned(X),
        np.ma.array(X),
        X.tolist(),
        X.astype(int).tolist(),
        X[:0],
    ],
)
def test_any_form_of_the_same_numbers_works(x):
    doubled = offramp.load(AFFINE).run({"x": x})["doubled"]
    assert doubled.dtype == np.float32
    np.testing.assert_array_equal(doubled, 2 * np.asarray(x))


@pytest.mark.parametrize(
    ("element_type", "given", "expected"),
    [
        ("int64", np.int32(-7), np.int64(-7)),
        ("int64", 2**62 + 1, np.int64(2**62 + 1)),
        ("int64", True, np.int64(1)),
        ("int32", np.int64(7), np.int32(7)),
        ("uint64", 2**64 - 1, np.uint64(2**64 - 1)),
        ("bool", 1, np.True_),
        ("float", 3, np.float32(3)),
        ("double", 0.1, np.float64(0.1)),
    ],
)
def test_scalars_take_the_models_type(element_type, given, expected):
    y = offramp.load(identity(element_type)).run({"x": given})["y"]
    assert (y.dtype, y.shape, y) == (expected.dtype, (), expected)


@pytest.mark.parametrize(
    ("element_type", "given"),
    [
        ("int32", 2**31),
        ("uint8", -1),
        ("int64", np.uint64(2**63)),
        ("uint64", -1),
        ("bool", 2),
        ("float", 2**24 + 1),
    ],
)
def test_a_conversion_that_changes_an_integer_is_refused(element_type, given):
    with pytest.raises(offramp.InputError, match=rf"input 'x'.*{given}, which does not fit"):
        offramp.load(identity(element_type)).run({"x": given})


@pytest.mark.parametrize(
    ("element_type", "array"),
    [
        ("bfloat16", np.array([1.5, -2, 3], ml_dtypes.bfloat16)),
        ("float8e4m3fn", np.array([1.5, -2, 3], ml_dtypes.float8_e4m3fn)),
        ("int4", np.array([-8, 7, 3], ml_dtypes.int4)),
        ("complex64", np.array([1j, 2, 3], np.complex64)),
        ("string", np.array(["", "é\0", "三"], object)),
    ],
)
def test_unusual_types_make_the_round_trip(element_type, array):
    y = offramp.load(identity(element_type, "3")).run({"x": array[::-1]})["y"]
    assert y.dtype == array.dtype
    assert y.tolist() == array[::-1].tolist()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"X": X}, r"unknown input 'X': expected 'x'"),
        ({}, r"input 'x' is missing: expected float32\[n, 3\]"),
        ({"x": X.astype(np.int64)}, r"input 'x': expected float32\[n, 3\], found int64\[4, 3\]"),
        ({"x": X.T}, r"input 'x': expected float32\[n, 3\], found float32\[3, 4\]"),
        ({"x": X[0]}, r"input 'x': expected float32\[n, 3\], found float32\[3\]"),
        ({"x": "cat.png"}, r"input 'x': expected float32\[n, 3\], found string\[\]"),
        ({"x": None}, r"input 'x': expected float32\[n, 3\], found none"),
        ({"x": [[1, 2], [3]]}, r"input 'x'"),
        ({"x": object()}, r"input 'x': expected numbers or strings, found object"),
        (X, r"expected a dict with the keys \['x'\], found ndarray"),
    ],
)
def test_a_wrong_input_is_named_and_the_model_still_runs(inputs, message):
    model = offramp.load(AFFINE)
    with pytest.raises(offramp.InputError, match=message):
        model.run(inputs)
    np.testing.assert_array_equal(model.run({"x": X})["doubled"], 2 * X)


def test_a_channels_last_image_is_named_as_such():
    with pytest.raises(offramp.InputError, match="channels-last"):
        offramp.load(identity("float", "n, 3, h, w")).run({"x": np.zeros((1, 8, 9, 3), np.float32)})


def test_inputs_that_disagree_on_a_shared_size_are_both_named():
    model = offramp.load(parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"))
    with pytest.raises(offramp.InputError, match=r"input 'b'.*n is 2 in input 'a'"):
        model.run({"a": [1, 2], "b": [1, 2, 3]})
