"""Uses a package that is built on ONNX Runtime as its users do, and knows nothing of Offramp.

    python programs.py NAME FOLDER RESULT.npz [TIMED_RUNS]

Each program loads its package, and returns the work as a function that gives named results. FOLDER
has what prepare.py made; the light programs need nothing from it.
"""

import io
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np

SENTENCES = ["The train to the coast leaves at noon.", "A short one.", "Two eggs and some salt."]
MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def written(lines, size):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((8, 6), "\n".join(lines), "black", ImageFont.load_default(30))
    return image


def magika(_):
    import magika

    identifier = magika.Magika()
    root = Path(__file__).parents[2]
    contents = [(root / name).read_bytes() for name in ("LICENSE", "dev", "CMakeLists.txt")]
    contents.append(Path(__file__).read_bytes())

    def work():
        found = [identifier.identify_bytes(content) for content in contents]
        return {
            "labels": [str(it.output.label) for it in found],
            "scores": [it.score for it in found],
        }

    return work


def ddddocr(_):
    import ddddocr

    readers = [ddddocr.DdddOcr(show_ad=False), ddddocr.DdddOcr(beta=True, show_ad=False)]
    detector = ddddocr.DdddOcr(det=True, show_ad=False)
    line, scattered = io.BytesIO(), io.BytesIO()
    written(["k7m3x9"], (130, 48)).save(line, "PNG")
    written(["", "K  7  M  3", "  X   9  B"], (320, 160)).save(scattered, "PNG")
    return lambda: {
        "texts": [reader.classification(line.getvalue()) for reader in readers],
        "boxes": detector.detection(scattered.getvalue()),
    }


def rapidocr(_):
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    image = np.asarray(written(SENTENCES, (640, 480)))

    def work():
        found = engine(image)
        return {"texts": found.txts, "boxes": found.boxes, "scores": found.scores}

    return work


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384, model_file="onnx/model.onnx"
    )
    model = TextEmbedding(MINILM, cache_dir=folder / "fastembed")
    return lambda: {"vectors": list(model.embed(SENTENCES * 4))}


def optimum_encoder(_):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(MINILM)(SENTENCES, padding=True, return_tensors="pt")
    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM, subfolder="onnx", file_name="model.onnx"
    )

    def work():
        results = {}
        for model.use_io_binding in (False, True):
            results[f"binding {model.use_io_binding}"] = model(**inputs).last_hidden_state
        return results

    return work


def optimum_decoder(folder):
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(folder / "gpt2")(SENTENCES[0], return_tensors="pt")
    model = ORTModelForCausalLM.from_pretrained(folder / "gpt2")

    def work():
        results = {}
        for model.use_io_binding in (False, True):
            tokens = model.generate(**inputs, min_new_tokens=12, max_new_tokens=12, pad_token_id=0)
            results[f"binding {model.use_io_binding}"] = tokens
        return results

    return work


def optimum_whisper(folder):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(folder / "whisper")
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder / "whisper")
    inputs = processor(np.load(folder / "speech.npy"), sampling_rate=16000, return_tensors="pt")
    return lambda: {
        "text": processor.batch_decode(model.generate(**inputs), skip_special_tokens=True)
    }


def ultralytics(folder):
    import ultralytics

    model = ultralytics.YOLO(folder / "yolov8n.onnx", task="detect")

    def work():
        (found,) = model(ultralytics.ASSETS / "bus.jpg", max_det=20, verbose=False)
        return {"boxes": found.boxes.xyxy, "scores": found.boxes.conf, "classes": found.boxes.cls}

    return work


def insightface(folder):
    import insightface

    detector = insightface.model_zoo.get_model(str(folder / "scrfd.onnx"))
    detector.prepare(-1, input_size=(320, 320), det_thresh=0.5)
    recogniser = insightface.model_zoo.get_model(str(folder / "arcface.onnx"))
    recogniser.prepare(-1)
    photo = insightface.data.get_image("t1")

    def work():
        boxes, points = detector.detect(photo, max_num=5)
        face = insightface.utils.face_align.norm_crop(photo, points[0].round())
        return {"boxes": boxes, "points": points, "embedding": recogniser.get_feat(face)}

    return work


def onnx_asr(folder):
    import onnx_asr

    model = onnx_asr.load_model("whisper", folder / "whisper")
    # At another rate, so that its resampler runs too.
    speech = np.load(folder / "speech.npy").repeat(2)
    return lambda: {"text": model.recognize(speech, sample_rate=32000)}


def faster_whisper_vad(folder):
    from faster_whisper import vad

    speech, silence = np.load(folder / "speech.npy"), np.zeros(48000, np.float32)
    audio = np.concatenate([silence, speech, silence, speech, silence])
    audio = audio[: len(audio) // 512 * 512]
    return lambda: {
        "spans": [[it["start"], it["end"]] for it in vad.get_speech_timestamps(audio)],
        "scores": vad.get_vad_model()(audio),
    }


def piper(_):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    files = [hf_hub_download("rhasspy/piper-voices", PIPER_VOICE + end) for end in ("", ".json")]
    voice = PiperVoice.load(*files)
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: {"sound": next(iter(voice.synthesize(SENTENCES[0], quiet))).audio_float_array}


def kokoro_file():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")


def kokoro_onnx(folder):
    from kokoro_onnx import Kokoro

    def speak(model):
        return model.create(SENTENCES[1], "seeded", trim=False)[0]

    # The published vocoder reads the phase of rounding noise, so each runtime gives its own
    # waveform. The steady one does not.
    voices = str(folder / "voices.npz")
    sound = speak(Kokoro(str(folder / "steady_kokoro.onnx"), voices))
    model = Kokoro(kokoro_file(), voices)
    return lambda: {"length": speak(model).size, "steady sound": sound}


LIGHT = [magika, ddddocr, rapidocr]
HEAVY = [
    fastembed,
    optimum_encoder,
    optimum_decoder,
    optimum_whisper,
    ultralytics,
    insightface,
    onnx_asr,
    faster_whisper_vad,
    piper,
    kokoro_onnx,
]


def main(name, folder, result, timed_runs="0"):
    work = globals()[name](Path(folder))
    np.savez(result, **{key: np.asarray(value) for key, value in work().items()})
    seconds = []
    for _ in range(int(timed_runs)):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    runtime = sys.modules["onnxruntime"].get_build_info()
    print(json.dumps({"runtime": runtime, "seconds": statistics.median(seconds or [0])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
