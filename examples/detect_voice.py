"""Finds the speech in a sound file, 32 ms at a time, with the streaming model Silero VAD.

    python examples/detect_voice.py silero_vad.onnx SOUND

It needs the packages soundfile and soxr. The model is in its makers' package, silero-vad.
"""

import sys

import numpy as np
import soundfile
import soxr

import offramp

RATE = 16_000
CHUNK = 512
# The model wants so many samples of the last chunk before each new one.
OVERLAP = 64

channels, rate = soundfile.read(sys.argv[2], dtype="float32", always_2d=True)
sound = np.pad(soxr.resample(channels.mean(1), rate, RATE), (OVERLAP, CHUNK))

session = offramp.load(sys.argv[1], "cpu").session(state={"state": "stateN"})
is_speaking = False
for start in range(0, len(sound) - OVERLAP - CHUNK, CHUNK):
    chunk = sound[None, start : start + OVERLAP + CHUNK]
    probability = session.run({"input": chunk, "sr": RATE})["output"].item()
    # Two thresholds keep it from flickering.
    if is_speaking != (probability > (0.35 if is_speaking else 0.5)):
        is_speaking = not is_speaking
        print(f"{start / RATE:.2f} s: speech {'starts' if is_speaking else 'ends'}")
