"""Makes the files that programs.py needs: python prepare.py FOLDER. It keeps those that are there.

Ultralytics and InsightFace publish their weights, and Kokoro its voices, outside the model hub or
under terms of their own, so those are seeded.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import programs
import scipy.signal
import torch
import ultralytics
from PIL import Image, ImageOps
from torch import nn


def export_from_hub(name):
    def export(path):
        from optimum.exporters.onnx import main_export

        main_export(name, path, do_validation=False)

    return export


def speech(path):
    sound = programs.piper(None)()["sound"]
    np.save(path, scipy.signal.resample_poly(sound, 320, 441).astype(np.float32))


def voices(path):
    style = np.random.default_rng(0).normal(0, 0.1, 256).astype(np.float32)
    np.savez(path, seeded=np.tile(style, (510, 1, 1)))


def steady_kokoro(path):
    """Kokoro with seeded noise for the result of its STFT, whose phases rounding decides."""
    model = onnx.load(programs.kokoro_file())
    nodes = model.graph.node
    (at,) = (i for i, node in enumerate(nodes) if node.op_type == "STFT")
    noise = np.random.default_rng(0).normal(0, 0.05, (1, 48_000, 11, 2)).astype(np.float32)
    for name, values in {"noise": noise, "noise_start": np.zeros(4, np.int64)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    spectrum, nodes[at].output[0] = nodes[at].output[0], "unsteady"
    nodes.insert(at + 1, onnx.helper.make_node("Shape", ["unsteady"], ["noise_end"]))
    cut = onnx.helper.make_node("Slice", ["noise", "noise_start", "noise_end"], [spectrum])
    nodes.insert(at + 2, cut)
    onnx.save(model, path)


def settled(model, size):
    """Fits the batch norms to the seeded weights on a photo, so that values keep a sane range."""
    photo = ImageOps.pad(Image.open(ultralytics.ASSETS / "bus.jpg"), (size, size), color=(114,) * 3)
    pixels = torch.tensor(np.asarray(photo)).permute(2, 0, 1)[None] / 255
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(pixels)
    return model.eval()


def yolo(path):
    model = ultralytics.YOLO("yolov8n.yaml")
    settled(model.model, 640)
    for scores in model.model.model[-1].cv3:
        nn.init.constant_(scores[-1].bias, -3)
    model.model.pt_path = str(path.with_suffix(".pt"))
    model.export(format="onnx", simplify=False)


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.PReLU())


class FaceDetector(nn.Module):
    """With SCRFD's ports: scores, boxes and five points, for two anchors at three strides."""

    def __init__(self):
        super().__init__()
        stem = nn.Sequential(block(3, 16), block(16, 32), block(32, 64))
        self.stages = nn.ModuleList([stem, block(64, 64), block(64, 64)])
        self.head = nn.Conv2d(64, 30, 3, padding=1)

    def forward(self, x):
        levels = []
        for stage in self.stages:
            x = stage(x)
            levels.append(self.head(x).permute(0, 2, 3, 1).reshape(-1, 15))
        scores = [(it[:, :1] - 1).sigmoid() for it in levels]
        return *scores, *(it[:, 1:5].abs() + 1 for it in levels), *(3 * it[:, 5:] for it in levels)


def scrfd(path):
    arguments = (settled(FaceDetector(), 320), torch.zeros(1, 3, 320, 320), path)
    torch.onnx.export(*arguments, input_names=["x"], dynamic_axes={"x": [2, 3]}, dynamo=False)
    model = onnx.load(path)
    # As the published detectors have it.
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "?"
    onnx.save(model, path)


def arcface(path):
    blocks = [block(3, 32), block(32, 64), block(64, 128), block(128, 128)]
    model = settled(nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128 * 7 * 7, 512)), 112)
    torch.onnx.export(model, torch.zeros(1, 3, 112, 112), path, dynamo=False)


MAKERS = {
    "speech.npy": speech,
    "voices.npz": voices,
    "steady_kokoro.onnx": steady_kokoro,
    "scrfd.onnx": scrfd,
    "arcface.onnx": arcface,
    "yolov8n.onnx": yolo,
    "gpt2": export_from_hub("distilbert/distilgpt2"),
    "whisper": export_from_hub("openai/whisper-tiny"),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in MAKERS.items():
        if not (folder / name).exists():
            torch.manual_seed(0)
            make(folder / name)
