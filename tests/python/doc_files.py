"""Small stand-ins for the files and variables that the manual's examples take for granted."""

import json
import re
import string

import decoders
import numpy as np
import onnx
import tflite_models
from onnx_models import noise, parse
from PIL import Image
from quantizable import encoder, with_weights
from small_models import SPLIT
from tokenizers import Tokenizer, models

# Python that runs before a page's own. The tutorial gets none of it.
VARIABLES = """
import pathlib
import numpy as np
import offramp

path = "classifier.onnx"
array = x = np.load("x.npy")
y = np.empty((1, 10), np.float32)
samples = [{"x": x}, {"x": -x}]
pixels = np.zeros((1, 16, 16, 3), np.uint8)
weights = np.ones((2, 4), np.float32)
"""

SCRIPT = """
import onnxruntime
assert onnxruntime.InferenceSession.__module__.startswith("offramp")
"""


def classifier():
    model = with_weights(
        """classifier (float[n, 3, 16, 16] x) => (float[n, 10] y) {
            features = Conv(x, filters)
            pool = GlobalAveragePool(features)
            flat = Flatten(pool)
            y = Gemm <transB = 1> (flat, head, bias)
        }""",
        filters=(8, 3, 3, 3),
        head=(10, 8),
        bias=(10,),
    )
    model.graph.initializer[-1].name = model.graph.node[-1].input[-1] = "fc.bias"
    return model


UNBATCHABLE = """
    unbatchable (float[n, 4] x) => (uint8[n, 4] y) {
        [q] y, scale, zero = DynamicQuantizeLinear(x)
    }"""


def tflite():
    settings = tflite_models.options("Conv2D", strideW=1, strideH=1)
    operands = [noise(1, 16, 16, 3), noise(8, 1, 1, 3), noise(8)]
    net = tflite_models.one_op("CONV_2D", operands, settings=settings)
    model = tflite_models.assemble(net)
    schema = tflite_models.schema
    inputs = [schema.TensorMapT("image", net.graph.inputs[0])]
    outputs = [schema.TensorMapT("codes", net.graph.outputs[0])]
    model.signatureDefs = [schema.SignatureDefT(inputs, outputs, "encode")]
    return tflite_models.to_bytes(model)


def write_language_model(folder):
    (folder / "onnx").mkdir(parents=True)
    letters = (string.ascii_letters + " ")[-decoders.VOCABULARY :]
    tokenizer = Tokenizer(models.BPE({it: i for i, it in enumerate(letters)}, []))
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": 40}))
    for name in ("model", "model_q4"):
        onnx.save(decoders.grouped(), folder / f"onnx/{name}.onnx")


def write_files(folder, examples):
    """Any model that the examples name, and that has no stand-in of its own, is the classifier."""
    for name in {"classifier.onnx", *re.findall(r"(?<![\w/.])[\w.]+\.onnx", examples)}:
        onnx.save(classifier(), folder / name)
    for name in re.findall(r"\w+\.tflite", examples):
        (folder / name).write_bytes(tflite())
    for name in set(re.findall(r"folder or hub id|FOLDER_OR_ID", examples)):
        write_language_model(folder / name)
    onnx.save(encoder(), folder / "minilm.onnx")
    onnx.save(parse(UNBATCHABLE), folder / "text.onnx")
    (folder / "split.onnx").write_bytes(SPLIT)

    np.save(folder / "x.npy", noise(1, 3, 16, 16))
    np.savez(folder / "in.npz", x=noise(1, 3, 16, 16))
    (folder / "photos").mkdir()
    for seed, name in enumerate(["photo.jpg", "photos/a.jpg", "photos/b.png"]):
        colours = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
        Image.fromarray(colours).save(folder / name)
    (folder / "imagenet.txt").write_text("".join(f"class {i}\n" for i in range(10)))
    (folder / "script.py").write_text(SCRIPT)
