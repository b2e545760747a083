"""Pretrained models against ONNX Runtime. Set OFFRAMP_REAL_MODELS to the folder of export.py."""

import functools
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from small_models import skip_unless_available

import offramp

FOLDER = os.environ.get("OFFRAMP_REAL_MODELS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="OFFRAMP_REAL_MODELS is not set")
both_exporters = pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(params=["cpu", "cuda"])
def compared(request):
    skip_unless_available(request.param)
    return functools.partial(compared_on, request.param)


def compared_on(device, name):
    """A function that runs the model, checks it against the oracle, and gives the outputs."""
    path = Path(FOLDER) / f"{name}.onnx"
    # Piper has random numbers and sizes that depend on data, which stay on the CPU.
    model = offramp.load(path, device, "allow" if name == "piper" else "forbid")
    oracle = onnxruntime.InferenceSession(path)

    def run(**feeds):
        outputs = list(model.run(feeds).values())
        for found, expected in zip(outputs, oracle.run(None, feeds), strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
        return outputs

    return run


@both_exporters
def test_vit(compared, exporter):
    run = compared(f"vit_{exporter}")
    for batch in (1, 2):
        run(pixels=noise(batch, 3, 224, 224))


@both_exporters
def test_detr(compared, exporter):
    run = compared(f"detr_{exporter}")
    for size in [(256, 320), (300, 200)]:
        run(pixels=noise(1, 3, *size))


@both_exporters
def test_whisper(compared, exporter):
    (audio,) = compared(f"whisper_encoder_{exporter}")(features=noise(1, 80, 3000))
    decode = compared(f"whisper_decoder_{exporter}")
    tokens = [50258, 50259, 50359]
    for _ in range(3):
        (logits,) = decode(tokens=np.int64([tokens]), audio=audio)
        tokens.append(logits[0, -1].argmax())


@both_exporters
def test_gpt2_decodes_with_its_cache(compared, exporter):
    run = compared(f"gpt2_{exporter}")
    cache = [np.zeros((1, 12, 0, 64), np.float32)] * 24
    tokens = np.int64([[464, 3290, 318]])
    for _ in range(32):
        past = cache[0].shape[2]
        total = past + tokens.shape[1]
        logits, *cache = run(
            tokens=tokens,
            mask=np.ones((1, total), np.int64),
            positions=np.arange(past, total)[None],
            **{f"past_{i}": part for i, part in enumerate(cache)},
        )
        tokens = logits[:, -1:].argmax(-1)


def test_piper_voice(compared):
    run = compared("piper")
    for phonemes in ([20, 59, 24, 120, 27, 100], [35, 120, 62, 122, 24, 17, 3, 20, 14]):
        ids = [1, 0, *(part for phoneme in phonemes for part in (phoneme, 0)), 2]
        # The two noise scales are zero, because the runtimes draw different random numbers.
        run(input=np.int64([ids]), input_lengths=np.int64([len(ids)]), scales=np.float32([0, 1, 0]))


def test_quantised_kokoro_speaks_as_long_and_as_loud():
    """Its waveform depends on the last bits of many roundings, in ONNX Runtime too."""
    path = Path(FOLDER) / "kokoro.onnx"
    feeds = {
        "input_ids": np.int64([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 0]]),
        "style": noise(1, 256) / 10,
        "speed": np.float32([1]),
    }
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    found = offramp.load(path, "cpu").run(feeds)["waveform"]
    assert found.size == pytest.approx(expected.size, rel=0.1)
    # A random style gives rare spikes in both runtimes, which would swamp a mean.
    levels = [np.quantile(np.abs(it), [0.5, 0.9]) for it in (found, expected)]
    np.testing.assert_allclose(*levels, rtol=0.25)
