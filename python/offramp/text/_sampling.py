"""From logits to the next token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from offramp._errors import Error, InputError
from offramp._options import whole

Logits = NDArray[np.float32]

# A running sum is slow, so one over blocks finds the block, and one within it the token.
_BLOCK = 256


@dataclass
class Sampler:
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    seed: int | None

    def __post_init__(self) -> None:
        self.top_k = whole("top_k", self.top_k, 0, 2**31)
        for name, fits, wanted in [
            ("temperature", lambda it: 0 <= it < math.inf, "0 or more"),
            ("top_p", lambda it: 0 < it <= 1, "more than 0, and at most 1"),
            ("min_p", lambda it: 0 <= it <= 1, "0 to 1"),
            ("repetition_penalty", lambda it: 0 < it < math.inf, "more than 0"),
        ]:
            value = getattr(self, name)
            if not isinstance(value, Real) or not fits(value):  # type: ignore[no-untyped-call]
                raise InputError(f"{name}: expected {wanted}, found {value!r}")
        seed = None if self.seed is None else whole("seed", self.seed, 0, 2**64)
        self._random = np.random.default_rng(seed)

    def choose(self, logits: Logits, history: Sequence[int]) -> int:
        """Overwrites the logits."""
        if self.repetition_penalty != 1:
            seen = np.unique(history)
            logits[seen] *= self.repetition_penalty ** -np.sign(logits[seen])
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise Error(f"the model gave a logit of {logits[best]}")
        if self.temperature == 0:
            return best
        if 0 < self.top_k < logits.size:
            tokens = np.flatnonzero(logits >= np.partition(logits, -self.top_k)[-self.top_k])
            return int(tokens[self._sample(logits[tokens], logits[best])])
        return self._sample(logits, logits[best])

    def _sample(self, logits: Logits, largest: np.float32) -> int:
        """Draws from the nucleus without sorting: a token outside it rules out all less likely."""
        logits -= largest
        with np.errstate(over="ignore"):
            logits /= max(self.temperature, 1e-30)
        weights = np.exp(logits, out=logits)
        nucleus = self.top_p * weights.sum() if self.top_p < 1 else math.inf
        while True:
            token = self._draw(weights)
            if nucleus == math.inf and weights[token] >= self.min_p:
                return token
            likelier = weights * (weights > weights[token])
            if weights[token] >= self.min_p and likelier.sum() < nucleus:
                return token
            weights = likelier

    def _draw(self, weights: Logits) -> int:
        start = _BLOCK * self._pick(np.add.reduceat(weights, np.arange(0, weights.size, _BLOCK)))
        return start + self._pick(weights[start : start + _BLOCK])

    def _pick(self, weights: Logits) -> int:
        sums = weights.cumsum(dtype=np.float64)
        return int(sums.searchsorted(self._random.random() * sums[-1], side="right"))
