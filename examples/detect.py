"""Finds the objects in a photo and draws their boxes, with a YOLOv8 or YOLO11 detector.

    yolo export model=yolov8n.pt format=onnx
    python examples/detect.py yolov8n.onnx photo.jpg boxes.jpg

It needs the package pillow.
"""

import ast
import sys

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

import offramp

SIZE, LEAST_SCORE, MOST_OVERLAP = 640, 0.25, 0.45
# The model then takes a photo of any size, and fits it into a square on its device.
LETTERBOX = offramp.Preprocessing(resize="letterbox", antialias=False, scale=1 / 255)


def overlap(a: NDArray[np.float32], b: NDArray[np.float32]) -> float:
    """Intersection over union, of boxes as left, top, right and bottom."""
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return float(shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared))


def main() -> None:
    model_path, photo_path, result_path = sys.argv[1:]
    shapes = {"images": (1, 3, SIZE, SIZE)}
    model = offramp.load(model_path, preprocess={"images": LETTERBOX}, shapes=shapes)
    names = ast.literal_eval(model.metadata.get("names", "{}"))
    photo = ImageOps.exif_transpose(Image.open(photo_path)).convert("RGB")

    # A row for each candidate: its centre, its size, and a score for each class.
    rows = model.run({"images": np.asarray(photo)[None]})["output0"][0].T

    scale = SIZE / max(photo.size)
    border = (SIZE - (np.array(photo.size) * scale).round()) // 2
    centres, sizes = (rows[:, :2] - border) / scale, rows[:, 2:4] / scale
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)

    pen = ImageDraw.Draw(photo)
    kept: list[int] = []
    for i in sorted(np.flatnonzero(scores > LEAST_SCORE), key=lambda i: -scores[i]):
        if all(
            classes[i] != classes[j] or overlap(boxes[i], boxes[j]) < MOST_OVERLAP for j in kept
        ):
            kept.append(int(i))
            label = f"{names.get(classes[i], classes[i])} {scores[i]:.0%}"
            print(label, "at", boxes[i].round().astype(int).tolist())
            pen.rectangle(boxes[i].tolist(), outline="red", width=3)
            pen.text((boxes[i, 0] + 5, boxes[i, 1] + 4), label, "red")
    photo.save(result_path)


if __name__ == "__main__":
    main()
