"""The published MiniLM, as the demo runs it. Downloads 90 MB the first time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from small_models import assert_agrees, skip_unless_available

import offramp
from offramp.serve import Settings, create_app


@pytest.fixture(scope="module")
def path():
    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"cannot download the model: {error}")


def tokens(batch, length):
    random = np.random.default_rng([batch, length])
    return {
        "input_ids": random.integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) <= random.integers(0, length, (batch, 1))).astype(int),
        "token_type_ids": np.zeros((batch, length), int),
    }


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_changing_batch_sizes_and_lengths_agree_with_onnx_runtime(path, device):
    skip_unless_available(device)
    model = offramp.load(path, [device], "forbid")
    oracle = onnxruntime.InferenceSession(path)
    for batch, length in [(1, 128), (3, 17), (1, 1), (2, 512), (8, 31), (1, 128)]:
        inputs = tokens(batch, length)
        assert_agrees(model.run(inputs)["last_hidden_state"], oracle.run(None, inputs)[0])
    (partition,) = model.explain().partitions
    assert (partition.device, partition.reference) == (device, False)


def test_a_text_longer_than_the_position_table_is_an_error_that_says_so(path):
    with pytest.raises(offramp.InputError, match=r"/embeddings/Add_1.*sequence_length = 513"):
        offramp.load(path).run(tokens(1, 513))


def test_its_requests_may_be_batched_unless_it_is_dynamically_quantised(path, tmp_path):
    create_app({"m": offramp.load(path, "cpu")}, Settings(max_batch=8))
    offramp.quantize(path, tmp_path / "q.onnx", dynamic=True, devices="cpu")
    with pytest.raises(offramp.InputError, match=r"\(DynamicQuantizeLinear\) works across"):
        create_app({"m": offramp.load(tmp_path / "q.onnx", "cpu")}, Settings(max_batch=8))


def test_the_demo_puts_the_sentences_on_the_topic_first(path):
    demo = Path(__file__).parents[2] / "examples" / "rank_sentences.py"
    sentences = ["Shares fell sharply.", "A kitten naps in the sun.", "Mind the gap."]
    command = [sys.executable, demo, "The cat is asleep.", *sentences]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[1].endswith(sentences[1])
