"""Resizing, normalising, and the order of axes. Pillow is the oracle."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps
from small_models import identity

import offramp
from offramp import Preprocessing

# Enlarged, shrunk, both at once, unchanged, and thinner than a pixel after scaling.
SIZES = [(9, 14), (75, 50), (13, 90), (24, 32), (1, 200)]


def photo(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)


def by_pillow(pixels, how, pad=114):
    image = Image.fromarray(pixels)
    if how == "stretch":
        return np.asarray(image.resize((32, 24), Image.BILINEAR))
    if how == "crop":
        scale = min(image.width / 32, image.height / 24)
        width, height = (max(1, int(size * scale + 0.5)) for size in (32, 24))
        left, top = (image.width - width) // 2, (image.height - height) // 2
        return by_pillow(pixels[top : top + height, left : left + width], "stretch")
    scale = min(32 / image.width, 24 / image.height)
    width, height = (max(1, int(size * scale + 0.5)) for size in image.size)
    left, top = (32 - width) // 2, (24 - height) // 2
    border = (left, top, 32 - width - left, 24 - height - top)
    return np.asarray(ImageOps.expand(image.resize((width, height), 2), border, (pad,) * 3))


def prepared(model, pixels):
    return model.run({"x": pixels[None]})["y"][0]


@pytest.mark.parametrize("how", ["stretch", "crop", "letterbox"])
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_one_model_resizes_images_of_any_size(how, device):
    steps = Preprocessing(resize=how, pad=7)
    model = offramp.load(identity("float", "n, 3, 24, 32"), device, preprocess={"x": steps})
    assert not (device == "cpu" and any(part.reference for part in model.explain().partitions))
    for size in SIZES:
        found = prepared(model, photo(*size)).transpose(1, 2, 0)
        np.testing.assert_allclose(found, by_pillow(photo(*size), how, 7), atol=1)


def test_without_antialiasing_only_neighbours_count():
    steps = Preprocessing(resize="stretch", antialias=False, dtype="float32")
    model = offramp.load(identity("float", "1, 3, 4, 4"), preprocess={"x": steps})
    pixels = photo(12, 12).astype(np.float32)
    np.testing.assert_allclose(prepared(model, pixels).transpose(1, 2, 0), pixels[1::3, 1::3])


@pytest.mark.parametrize("channels_last", [True, False])
@pytest.mark.parametrize("declared", ["1, 3, 24, 32", "1, 24, 32, 3"])
def test_every_step_in_either_layout(declared, channels_last):
    mean, std = [1, 20, 100], [2, 50, 4]
    steps = Preprocessing("uint8", channels_last, True, mean, 0.5, std, "letterbox")
    model = offramp.load(identity("float", declared), preprocess={"x": steps})
    pixels = photo(24, 20)
    found = prepared(model, pixels if channels_last else pixels.transpose(2, 0, 1))
    expected = (by_pillow(pixels, "letterbox")[..., ::-1] - np.array(mean)) / std * 0.5
    expected = expected if declared.endswith(", 3") else expected.transpose(2, 0, 1)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 3, 8, 6), (2, 8, 6, 3)])
@pytest.mark.parametrize("declared", ["n, 3, h, w", "n, c, h, w", "n, 3, 8, 6"])
def test_a_shape_is_given_in_either_order(declared, shape):
    model = offramp.load(
        identity("float", declared), preprocess={"x": Preprocessing()}, shapes={"x": shape}
    )
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((2, 8, 6, 3), (2, 3, 8, 6))


def test_a_letterbox_is_saved_with_the_graph(tmp_path):
    options = {
        "preprocess": {"x": Preprocessing(resize="letterbox")},
        "shapes": {"x": (1, 3, 24, 32)},
    }
    offramp.optimize(identity("float", "n, 3, h, w"), tmp_path / "m.onnx", **options)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (found,) = session.run(None, {"x": photo(75, 50)[None]})
    expected = by_pillow(photo(75, 50), "letterbox")
    np.testing.assert_allclose(found[0].transpose(1, 2, 0), expected, atol=1)


@pytest.mark.parametrize(
    ("steps", "shapes", "message"),
    [
        (Preprocessing(resize="crop"), None, "resizing needs a size"),
        (Preprocessing(resize="squash"), None, "expected one of none, stretch, crop, letterbox"),
        (Preprocessing(std=[1, 0, 1]), None, "std must not be zero"),
        (Preprocessing(), {"x": (1, 5, 6, 7)}, r"the shape \[1, 5, 6, 7\] is given"),
    ],
)
def test_what_does_not_fit_is_named(steps, shapes, message):
    with pytest.raises(offramp.InputError, match=message):
        offramp.load(identity("float", "n, 3, h, w"), preprocess={"x": steps}, shapes=shapes)


def test_an_empty_image_is_refused():
    steps = Preprocessing(resize="letterbox")
    model = offramp.load(identity("float", "1, 3, 4, 4"), preprocess={"x": steps})
    with pytest.raises(offramp.InputError, match="the height"):
        prepared(model, photo(0, 5))
