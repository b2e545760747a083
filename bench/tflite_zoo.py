"""Writes the TFLite models of the benchmark: python tflite_zoo.py MEDIAPIPE FOLDER

They are MediaPipe's published ones, and MobileNets with seeded weights that TensorFlow's converter
has quantised to int8. TensorFlow is needed only if those are missing.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import numpy as np

MOBILENETS = {"mobilenetv1_int8": "MobileNet", "mobilenetv2_int8": "MobileNetV2"}
# LiteRT lacks its custom ops.
LEFT_OUT = "face_landmark_with_attention"


def int8_mobilenet(architecture: str) -> bytes:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, architecture)(weights=None, classifier_activation=None)
    images = np.random.default_rng(0).uniform(-1, 1, (4, 224, 224, 3)).astype(np.float32)
    # Untrained batch norms would let the activations die out, and leave nothing to compare.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in images)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main() -> None:
    mediapipe, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for path in mediapipe.rglob("*.tflite"):
        if path.stem != LEFT_OUT:
            shutil.copy(path, folder)
    for name, architecture in MOBILENETS.items():
        if not (path := folder / f"{name}.tflite").exists():
            path.write_bytes(int8_mobilenet(architecture))


if __name__ == "__main__":
    main()
