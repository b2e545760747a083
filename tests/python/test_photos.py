"""Images into and out of the `offramp` command. Pillow is the oracle."""

import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from small_models import identity, parse
from test_cli import offramp, run
from test_preprocessing import by_pillow, photo

RGBA = Image.fromarray(np.random.default_rng(1).integers(1, 256, (21, 35, 4), np.uint8))
MODEL = Path("m.onnx")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.write_bytes(identity("uint8", "h, w, 3"))


@pytest.mark.parametrize(
    ("name", "mode", "settings"),
    [
        ("a.WEBP", "RGB", {}),
        ("a.webp", "RGBA", {"lossless": True}),
        ("a.webp", "RGB", {"save_all": True, "append_images": [RGBA.rotate(90).convert("RGB")]}),
        ("a.BMP", "RGB", {}),
        ("a.bmp", "P", {}),
        ("a.bmp", "1", {}),
        ("a.Gif", "P", {"save_all": True, "append_images": [RGBA.rotate(90).convert("P")]}),
        ("a.TIF", "RGB", {"compression": "tiff_lzw"}),
        ("a.tiff", "RGBA", {"big_tiff": True}),
        ("a.tiff", "LA", {}),
        ("a.tiff", "P", {"save_all": True, "append_images": [RGBA.rotate(90)]}),
        ("a.tiff", "1", {"compression": "group4"}),
        ("a.tiff", "CMYK", {}),
        ("a.tiff", "RGB", {"compression": "jpeg"}),
    ],
)
def test_an_image_is_read_as_pillow_reads_it(name, mode, settings):
    (RGBA if "A" in mode else RGBA.convert("RGB")).convert(mode).save(name, **settings)
    expected = np.asarray(Image.open(name).convert("RGB"))
    np.testing.assert_array_equal(run("m.onnx", "-i", name)["y"], expected)


@pytest.mark.parametrize("name", ["a.webp", "a.tiff"])
def test_grey_and_alpha_are_given_where_the_model_takes_them(name):
    RGBA.save(name, lossless=True)
    for mode, shape, levels in [("L", "h, w", 1), ("RGBA", "h, w, 4", 0)]:
        MODEL.write_bytes(identity("float", shape))
        np.testing.assert_allclose(run("m.onnx", "-i", name)["y"], RGBA.convert(mode), atol=levels)


@pytest.mark.parametrize("name", ["a.webp", "a.tiff"])
@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
def test_an_image_is_turned_upright(name, orientation):
    image = RGBA.convert("RGB")
    exif = image.getexif()
    exif[0x0112] = orientation
    image.save(name, exif=exif, lossless=True)
    np.testing.assert_array_equal(run("m.onnx", "-i", name)["y"], ImageOps.exif_transpose(image))


def tiled_tiff(values):
    """Pillow writes no tiles. These are two of 16 by 16, for 16-bit RGB."""
    height, width, _ = values.shape
    padded = np.pad(values, [(0, 16 - height), (0, 32 - width), (0, 0)]).astype("<u2")
    tiles = padded[:, :16].tobytes() + padded[:, 16:].tobytes()
    single = {256: width, 257: height, 258: 16, 259: 1, 262: 2, 277: 3, 322: 16, 323: 16}
    entries = [struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in single.items()]
    entries += [
        struct.pack("<HHIHH", *it) for it in [(324, 3, 2, 8, 1544), (325, 3, 2, 1536, 1536)]
    ]
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(tiles)) + tiles + directory


def test_a_16_bit_tiff_keeps_its_fraction():
    values = np.random.default_rng(0).integers(0, 65536, (9, 20, 3), np.uint16)
    Path("tiles.tif").write_bytes(tiled_tiff(values))
    Image.fromarray(values[..., 0].astype(">u2")).save("grey.tif")
    MODEL.write_bytes(identity("float", "1, 3, h, w"))
    for name, expected in [("tiles.tif", values), ("grey.tif", values[..., [0, 0, 0]])]:
        found = run("m.onnx", "-i", name, "--scale", "257")["y"][0].transpose(1, 2, 0)
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.webp", "a.bmp", "a.gif", "a.tiff", "a.png", "a.jpg"])
def test_an_image_that_is_cut_off_is_an_error_of_one_line(name):
    RGBA.convert("RGB").save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-150])
    (line,) = offramp("run", "m.onnx", "-i", name, status=1).splitlines()
    assert f"{name}: cannot decode the image" in line


def test_a_tiff_of_floats_is_refused():
    Image.fromarray(np.ones((4, 4), np.float32)).save("a.tif")
    assert "floats" in offramp("run", "m.onnx", "-i", "a.tif", status=1)


@pytest.mark.parametrize("shape", ["x=1,3,24,32", "x=1,24,32,3"])
def test_every_command_takes_a_letterbox_and_a_shape_in_either_order(shape):
    weights = "<float[3, 3, 1, 1] w = {1, 0, 0, 0, 1, 0, 0, 0, 1}>"
    ports = "g (float[n, 3, h, w] x) => (float[n, 3, h, w] y)"
    MODEL.write_bytes(parse(ports + weights + "{ y = Conv(x, w) }"))
    Path("photos").mkdir()
    Image.fromarray(photo(75, 50)).save("photos/a.png")
    steps = ["m.onnx", "--shape", shape, "--resize", "letterbox", "--pad", "9"]
    steps += ["--mean", "1,2,3", "--std", "1/2", "--scale", "1/510"]
    expected = (by_pillow(photo(75, 50), "letterbox", 9) - np.array([1, 2, 3])) / 255
    offramp("optimize", *steps, "-o", "whole.onnx")
    for model in (steps, ["whole.onnx"]):
        found = run(*model, "-i", "photos/a.png")["y"][0].transpose(1, 2, 0)
        np.testing.assert_allclose(found, expected, atol=1.01 / 255)
    for command in (["explain"], ["verify"], ["bench", "--runs", "1", "--seconds", "0"]):
        offramp(*command, *steps)
    assert json.loads(offramp("inspect", *steps, "--json"))["outputs"][0]["shape"] == [1, 3, 24, 32]
    offramp("quantize", *steps, "--calibration", "photos", "-o", "q.onnx")
    assert json.loads(offramp("inspect", "q.onnx", "--json"))["inputs"][0]["shape"] == [
        1,
        3,
        24,
        32,
    ]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("b.png", []),
        ("b.BMP", ["--scale", "1/255"]),
        ("b.png", ["--mean", "127.5", "--std", "127.5"]),
    ],
)
def test_an_output_is_saved_as_an_image(name, steps):
    RGBA.save("a.png")
    MODEL.write_bytes(identity("float", "1, 3, h, w"))
    offramp("run", "m.onnx", "-i", "a.png", *steps, "-o", name)
    np.testing.assert_array_equal(Image.open(name), RGBA.convert("RGB"))


def test_a_mask_is_saved_as_a_jpeg_and_scores_are_not():
    MODEL.write_bytes(identity("bool", "h, w"))
    mask = np.tri(3, dtype=bool).repeat(8, 0).repeat(8, 1)
    np.save("mask.npy", mask)
    offramp("run", "m.onnx", "-i", "mask.npy", "-o", "b.jpg")
    assert Image.open("b.jpg").format == "JPEG"
    np.testing.assert_allclose(Image.open("b.jpg").convert("L"), 255 * mask, atol=2)
    MODEL.write_bytes(identity("int64", "n"))
    np.save("scores.npy", np.arange(5))
    assert "shape [5]" in offramp("run", "m.onnx", "-i", "scores.npy", "-o", "b.png", status=1)


# With YOLOv8's ports, it gives the box around all that is white, twice.
WHITE_FINDER = """g (float[1, 3, 640, 640] images) => (float[1, 5, 2] output0)
    <int64[3] to_x = {0, 1, 2}, int64[3] to_y = {0, 1, 3}, int64[3] shape = {1, 4, 1},
     float zero = {0}, float one = {1}, float end = {640}, float half = {0.5}, float level = {0.9},
     int64[3] twice = {1, 1, 2}, float[1, 1, 2] scores = {0.75, 0.5}> {
    is_white = Greater(images, level)
    white = Cast <to = 1> (is_white)
    columns = ReduceMax <keepdims = 0> (white, to_x)
    rows = ReduceMax <keepdims = 0> (white, to_y)
    starts = Range(zero, end, one)
    places = Add(starts, half)
    width = ReduceSum(columns)
    height = ReduceSum(rows)
    sum_x = MatMul(columns, places)
    sum_y = MatMul(rows, places)
    x = Div(sum_x, width)
    y = Div(sum_y, height)
    flat = Concat <axis = 0> (x, y, width, height)
    box = Reshape(flat, shape)
    boxes = Tile(box, twice)
    output0 = Concat <axis = 1> (boxes, scores)
}"""


def test_the_example_draws_a_box_where_the_object_is():
    model = onnx.load_from_string(parse(WHITE_FINDER))
    onnx.helper.set_model_props(model, {"names": "{0: 'card'}"})
    onnx.save(model, "m.onnx")
    pixels = np.zeros((600, 1280, 3), np.uint8)
    pixels[100:300, 700:1000] = 255
    Image.fromarray(pixels).save("a.png")
    command = [sys.executable, Path(__file__).parents[2] / "examples/detect.py"]
    printed = subprocess.check_output([*command, "m.onnx", "a.png", "b.png"], text=True)
    assert printed == "card 75% at [700, 100, 1000, 300]\n"
    assert Image.open("b.png").getpixel((850, 299)) == (255, 0, 0)
