"""Feeds tokens to a session as a decoder's inputs want them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import offramp
from offramp._errors import InputError, ModelError
from offramp.text._sampling import Logits

# A prompt goes in so many tokens at a time, which bounds the memory that it takes.
_CHUNK = 512

# Each input, from the new tokens and the position of the first.
_INPUTS: dict[str, Callable[[Sequence[int], int], Any]] = {
    "input_ids": lambda tokens, start: np.array([tokens]),
    "attention_mask": lambda tokens, start: np.ones((1, start + len(tokens)), np.int64),
    "position_ids": lambda tokens, start: np.arange(start, start + len(tokens))[None],
    "cache_position": lambda tokens, start: np.arange(start, start + len(tokens)),
    "token_type_ids": lambda tokens, start: np.zeros((1, len(tokens)), np.int64),
    "num_logits_to_keep": lambda tokens, start: np.array(1),
    "use_cache_branch": lambda tokens, start: np.array([start > 0]),
}


class Decoder:
    """A session, with the tokens that its state holds."""

    def __init__(self, model: offramp.Model) -> None:
        names = [info.name for info in model.inputs if not info.name.startswith("past_")]
        if "input_ids" not in names or any(name not in _INPUTS for name in names):
            raise ModelError(
                f"expected a decoder whose inputs, beside its cache, are among "
                f"{', '.join(_INPUTS)}; found {', '.join(names)}"
            )
        if all(info.name != "logits" for info in model.outputs):
            raise ModelError("expected a decoder with an output named 'logits'")
        if len(names) == len(model.inputs):
            raise ModelError("the model takes no cache; export it with its past keys and values")
        self._inputs = {name: _INPUTS[name] for name in names}
        self._session = model.session()
        self.tokens: list[int] = []

    def start(self, prompt: Sequence[int]) -> Logits:
        """The logits after the prompt. What it shares with the earlier tokens is not run again."""
        shared = 0
        while shared < min(len(prompt) - 1, len(self.tokens)):
            if prompt[shared] != self.tokens[shared]:
                break
            shared += 1
        if shared < len(self.tokens):
            try:
                self._session.rewind(shared)
            except InputError:  # Recurrent state cannot go back.
                shared = 0
                self._session.reset()
            del self.tokens[shared:]
        for start in range(shared, len(prompt), _CHUNK):
            logits = self.extend(prompt[start : start + _CHUNK])
        return logits

    def extend(self, tokens: Sequence[int]) -> Logits:
        inputs = {name: make(tokens, len(self.tokens)) for name, make in self._inputs.items()}
        logits: Logits = self._session.run(inputs, logits_to_keep=1)["logits"]
        self.tokens += tokens
        return logits.reshape(-1)[-logits.shape[-1] :]
