"""From logits to the next token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp._errors import Error, InputError
from offramp._options import whole
from offramp.text._weights import Weights, likeliest, widened

# Of any float type.
Logits = NDArray[Any]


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
        """May overwrite the logits."""
        if self.repetition_penalty != 1:
            logits, seen = widened(logits), np.unique(history)
            logits[seen] *= self.repetition_penalty ** -np.sign(logits[seen])
        best = likeliest(logits)
        if not math.isfinite(logits[best]):
            raise Error(f"the model gave a logit of {logits[best]}")
        if self.temperature == 0:
            return best
        if 0 < self.top_k < logits.size:
            logits = widened(logits)
            tokens = np.flatnonzero(logits >= np.partition(logits, -self.top_k)[-self.top_k])
            return int(
                tokens[self._sample(Weights(logits[tokens], logits[best], self.temperature))]
            )
        return self._sample(Weights(logits, logits[best], self.temperature))

    def _sample(self, weights: Weights) -> int:
        """Draws from the nucleus without sorting: a token outside it rules out all less likely."""
        floor = 0.0
        sums = weights.sums_above(floor)
        nucleus = self.top_p * sums.sum()
        while True:
            # A running sum is slow, so one finds the block, and a second the token in it.
            block = self._pick(sums)
            place = self._pick(np.where(weights.blocks[block] > floor, weights.blocks[block], 0))
            token, floor = block * weights.BLOCK + place, float(weights.blocks[block, place])
            if self.top_p == 1 and floor >= self.min_p:
                return token
            sums = weights.sums_above(floor)
            if floor >= self.min_p and sums.sum() < nucleus:
                return token

    def _pick(self, weights: NDArray[np.float32]) -> int:
        sums = weights.cumsum(dtype=np.float64)
        return int(sums.searchsorted(self._random.random() * sums[-1], side="right"))
