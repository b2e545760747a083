"""Set OFFRAMP_REAL_MODELS to the folder of export_resnet.py."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from small_models import assert_agrees, skip_unless_available

import offramp

FOLDER = os.environ.get("OFFRAMP_REAL_MODELS")


@pytest.mark.skipif(not FOLDER, reason="OFFRAMP_REAL_MODELS is not set")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_resnet_names_the_cat(device):
    skip_unless_available(device)
    path = Path(FOLDER) / "resnet50.onnx"
    if not path.exists():
        pytest.skip("export_resnet.py has not been run")
    inputs = {"pixels": np.load(path.with_name("chelsea.npy"))}
    logits = offramp.load(path, [device], "forbid").run(inputs)["logits"]
    assert_agrees(logits, onnxruntime.InferenceSession(path).run(None, inputs)[0])
    assert "cat" in json.loads(path.with_name("labels.json").read_text())[logits.argmax()]
