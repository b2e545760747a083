"""MediaPipe's published models, which `./dev test` unpacks in build/mediapipe."""

import importlib.util
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from small_models import skip_unless_available
from tflite_models import OpResolverType, assert_agrees, litert, run_litert

import offramp

FOLDER = Path(os.environ.get("OFFRAMP_MEDIAPIPE", Path(__file__).parents[2] / "build/mediapipe"))
MODELS = {path.stem: path for path in sorted(FOLDER.rglob("*.tflite"))}
WITH_OTHER_CUSTOM_OPS = "face_landmark_with_attention"
RUNNABLE = [name for name in MODELS if name != WITH_OTHER_CUSTOM_OPS]

pytestmark = pytest.mark.skipif(not MODELS, reason=f"there are no models in {FOLDER}")


def portrait(port):
    """The top of scikit-image's photo of an astronaut, from 0 to 1."""
    path = Path(importlib.util.find_spec("skimage").origin).with_name("data") / "astronaut.png"
    image = Image.open(path).convert("RGB").crop((64, 0, 384, 320))
    return np.asarray(image.resize(port.shape[2:0:-1]), np.float32)[None] / 255


@pytest.mark.parametrize("name", RUNNABLE)
@pytest.mark.parametrize("device", ["cpu", "cuda", "vulkan"])
def test_agrees_with_litert(device, name):
    skip_unless_available(device)
    model = offramp.load(MODELS[name], [device], "forbid")
    feeds = {port.name: portrait(port) for port in model.inputs}
    expected = run_litert(litert(MODELS[name].read_bytes(), OpResolverType.AUTO), feeds)
    assert_agrees(model.run(feeds), expected, 1e-3)


@pytest.mark.parametrize("name", RUNNABLE)
def test_no_transpose_lies_between_convolutions(name, tmp_path):
    offramp.optimize(MODELS[name], tmp_path / "model.onnx")
    after_conv, after_transpose = set(), set()
    for node in onnx.load(tmp_path / "model.onnx").graph.node:
        is_conv = node.op_type.startswith("Conv")
        assert not (is_conv and after_transpose.intersection(node.input)), node.name
        if is_conv or after_conv.intersection(node.input):
            after_conv.update(node.output)
            # One of six axes is DEPTH_TO_SPACE itself.
            moves = node.op_type == "Transpose" and len(node.attribute[0].ints) < 6
            if moves or after_transpose.intersection(node.input):
                after_transpose.update(node.output)


def test_the_face_detector_finds_the_face():
    model = offramp.load(MODELS["face_detection_short_range"], ["cpu"])
    mean, std = (float(model.metadata[f"input.0.{it}"]) for it in ("mean", "std"))
    found = model.run({"input": (255 * portrait(model.inputs[0]) - mean) / std})
    # Two anchors for each cell of a grid of 16, and then six for each of a grid of 8.
    centres = [
        (np.array([x, y]) + 0.5) / side
        for side, count in ((16, 2), (8, 6))
        for y in range(side)
        for x in range(side)
        for _ in range(count)
    ]
    best = found["classificators"].argmax()
    box = found["regressors"][0, best, :4] / 128
    assert found["classificators"].max() > 1
    # In the whole photo, her nose is at (223, 126) and her face about 100 pixels wide.
    np.testing.assert_allclose(320 * (centres[best] + box[:2]) + (64, 0), (223, 126), atol=12)
    np.testing.assert_allclose(320 * box[2:], 100, atol=20)


def test_other_custom_ops_are_listed():
    with pytest.raises(offramp.UnsupportedError, match=r"(?s)11 nodes.*TransformLandmarks"):
        offramp.load(MODELS[WITH_OTHER_CUSTOM_OPS])
