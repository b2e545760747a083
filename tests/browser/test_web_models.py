"""Whole models in the browser, against recorded answers or ONNX Runtime."""

import contextlib
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from small_models import assert_agrees, check_recorded_answers, with_recorded_answers

import offramp


def outcome_for(path):
    """The browser build has no regular expressions, and must say so."""
    if path.parent.name == "text_tokenizer":
        return pytest.raises(offramp.UnsupportedError, match="Tokenizer")
    return contextlib.nullcontext()


@with_recorded_answers
def test_recorded_answers_on_webassembly(blank_page, path):
    with outcome_for(path), blank_page.load(path, devices="cpu") as model:
        check_recorded_answers(model, path)


@with_recorded_answers
def test_recorded_answers_on_webnn(webnn_page, path):
    fallback = "forbid" if path.parent.name == "yunet" else "allow"
    with outcome_for(path), webnn_page.load(path, devices="webnn", fallback=fallback) as model:
        check_recorded_answers(model, path)
        assert not [it for it in model.explain()["refusals"] if "TypeError" in it["reason"]]


def check_whole(page, path, device, runs):
    session = onnxruntime.InferenceSession(path)
    with page.load(path, devices=device, fallback="forbid") as model:
        for inputs in runs:
            expected = session.run(None, inputs)
            for found, wanted in zip(model.run(inputs).values(), expected, strict=True):
                assert_agrees(found, wanted)
    assert page.evaluate("return bridge.state.dispatches") == len(runs) * (device == "webnn")


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}


@pytest.mark.parametrize("device", ["cpu", "webnn"])
def test_pretrained_minilm_whole(webnn_page, device):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check_whole(webnn_page, path, device, [tokens(2, 9), tokens(1, 17)])


@pytest.mark.parametrize("device", ["cpu", "webnn"])
@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2"])
def test_zoo_whole(webnn_page, name, device):
    if "OFFRAMP_ZOO" not in os.environ:
        pytest.skip("OFFRAMP_ZOO names no folder that bench/zoo.py wrote")
    path = Path(os.environ["OFFRAMP_ZOO"], name + ".onnx")
    check_whole(webnn_page, path, device, [dict(np.load(path.with_suffix(".npz")))])
