"""The examples of sessions, on small pretrained models and synthesised speech."""

import contextlib
import importlib.metadata
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
import onnx
import pytest
import soundfile
from decoders import llama
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from safetensors.numpy import load_file

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCE = "Hello, how are you today? I would like a cup of coffee."


def run_example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextlib.contextmanager
def skipping_if_refused():
    try:
        yield
    except HfHubHTTPError as error:
        pytest.skip(f"the hub does not give the model: {error}")


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """One second of silence, the sentence, and one more."""
    path = tmp_path_factory.mktemp("speech") / "speech.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, SENTENCE], check=True)
    sound, rate = soundfile.read(path)
    soundfile.write(path, np.pad(sound, rate), rate)
    return path


def test_chat(tmp_path):
    with skipping_if_refused():
        patterns = ["*.json", "model.safetensors"]
        hub = Path(
            snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)
        )
    for settings in hub.glob("*.json"):
        shutil.copy(settings, tmp_path)
    weights = load_file(hub / "model.safetensors")
    model = llama.make_llama(llama.SMOLLM2_135M, lambda name, _: weights[name], np.float16)
    onnx.save(model, tmp_path / "model.onnx")
    assert re.search("Paris.*Seine", run_example("chat.py", tmp_path), re.DOTALL)


def test_voice_detection(speech):
    model = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data")
    lines = run_example("detect_voice.py", model / "silero_vad.onnx", speech).splitlines()
    assert lines[0].endswith("starts")
    assert lines[-1].endswith("ends")
    assert float(lines[0].split()[0]) == pytest.approx(1, abs=0.2)
    assert float(lines[-1].split()[0]) == pytest.approx(
        soundfile.info(speech).duration - 1, abs=0.5
    )


def test_transcription(speech):
    with skipping_if_refused():
        snapshot_download("Xenova/whisper-tiny", allow_patterns="tokenizer.json")
    assert "i would like a cup of coffee" in run_example("transcribe.py", speech).lower()
