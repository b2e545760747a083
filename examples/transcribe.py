"""Writes down the English speech in a sound file, with Whisper.

    python examples/transcribe.py SOUND

It needs the packages soundfile, soxr, huggingface_hub and tokenizers 1, and downloads 150 MB the
first time. It cuts the sound every 30 seconds, without regard to words.
"""

import sys

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import offramp

REPOSITORY = "Xenova/whisper-tiny"
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
MOST_TOKENS = 440
RATE, WINDOW, HOP, BANDS, FRAMES = 16_000, 400, 160, 80, 3000


def mel_filters() -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = [edges[i : i + 3] for i in range(BANDS)]
    return np.array([np.interp(bins, it, [0, 2 / (it[2] - it[0]), 0]) for it in corners])


def log_mel(sound: NDArray[np.float32]) -> NDArray[np.float64]:
    padded = np.pad(np.pad(sound, (0, FRAMES * HOP - len(sound))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[: FRAMES * HOP : HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4)


def main() -> None:
    channels, rate = soundfile.read(sys.argv[1], dtype="float32", always_2d=True)
    sound = soxr.resample(channels.mean(1), rate, RATE)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encoder = offramp.load(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
    session = offramp.load(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx")).session()

    for start in range(0, len(sound), FRAMES * HOP):
        features = log_mel(sound[start : start + FRAMES * HOP])[None]
        heard = encoder.run({"input_features": features})["last_hidden_state"]
        session.reset()
        new, words = [tokenizer.token_to_id(token) for token in PROMPT], []
        for _ in range(MOST_TOKENS):
            logits = session.run({"input_ids": [new], "encoder_hidden_states": heard})["logits"]
            token = int(logits[0, -1].argmax())
            if token == tokenizer.token_to_id("<|endoftext|>"):
                break
            new = [token]
            words.append(token)
        print(tokenizer.decode(words).strip())


if __name__ == "__main__":
    main()
