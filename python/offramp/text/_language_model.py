import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import offramp
from offramp._errors import InputError
from offramp._options import whole
from offramp.text import _files
from offramp.text._decoder import Decoder
from offramp.text._generation import Generation
from offramp.text._prompts import Messages, Prompts
from offramp.text._sampling import Sampler


def load(
    source: str | os.PathLike[str], *, file: str | None = None, **options: Any
) -> "LanguageModel":
    """Loads a decoder with its tokeniser and its chat template.

    Args:
        source: A folder, or the id of a model on the Hugging Face hub, which is then downloaded.
        file: The ONNX file in it, if that is neither `model.onnx` nor `onnx/model.onnx`.
        options: As for `offramp.load`.
    """
    return LanguageModel(_files.find(source, file), options)


class LanguageModel:
    """From `offramp.text.load`. Any number of threads may use it at once.

    Attributes:
        model: The decoder itself.
        context_length: The most tokens that a prompt and its answer have together, if the
            model's settings say.
    """

    __module__ = "offramp.text"

    def __init__(self, files: _files.ModelFiles, options: dict[str, Any]) -> None:
        self._prompts = Prompts(files)
        config = files.settings("config.json")
        config |= config.get("text_config") or {}
        genai = files.settings("genai_config.json")
        generation = genai.get("search", {}) | files.settings("generation_config.json")
        self._defaults = {name: value for name, value in generation.items() if value is not None}
        self.context_length: int | None = (
            genai.get("model", {}).get("context_length")
            or config.get("max_position_embeddings")
            or config.get("n_positions")
        )
        ends = [it.get("eos_token_id") for it in (generation, config, genai.get("model", {}))]
        if "eos_token" in self._prompts.named_tokens:
            ends.append(
                self._prompts.tokenizer.token_to_id(self._prompts.named_tokens["eos_token"])
            )
        lists = [end if isinstance(end, list) else [end] for end in ends]
        self._stop_tokens = {it for tokens in lists for it in tokens if it is not None}
        self.model = offramp.load(files.model, **options)
        self._idle = deque([Decoder(self.model)], maxlen=1)

    @property
    def has_chat_template(self) -> bool:
        return self._prompts.has_chat_template

    def generate(
        self,
        prompt: str | Messages,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
    ) -> Generation:
        """Continues a string, or answers a list of chat messages. Iterate over the result.

        The sampling settings that are left out come from the model's `generation_config.json`. If
        that does not ask for sampling, and none is given, the likeliest token is taken.

        Args:
            max_tokens: By default it goes on to a stop token, or to the end of the context.
            temperature: 0 takes the likeliest token.
            top_k: Keeps so many of the likeliest tokens; 0 keeps all.
            top_p: Keeps the fewest of the likeliest tokens that have this much probability.
            min_p: Keeps the tokens that are at least this share as likely as the likeliest.
            repetition_penalty: Above 1, makes tokens that have occurred less likely.
            seed: Makes the draws repeatable.
            stop: Texts that end the answer, and are left out of it.
        """
        defaults = self._defaults
        if not defaults.get("do_sample"):
            draws = any(it is not None for it in (top_k, top_p, min_p))
            penalty = defaults.get("repetition_penalty", 1)
            defaults = {"temperature": 1 if draws else 0, "repetition_penalty": penalty}

        def setting(name: str, given: Any, neutral: float) -> Any:
            return defaults.get(name, neutral) if given is None else given

        sampler = Sampler(
            setting("temperature", temperature, 1),
            setting("top_k", top_k, 0),
            setting("top_p", top_p, 1),
            setting("min_p", min_p, 0),
            setting("repetition_penalty", repetition_penalty, 1),
            seed,
        )
        stops = [stop] if isinstance(stop, str) else stop
        if not isinstance(stops, Sequence) or not all(isinstance(it, str) and it for it in stops):
            raise InputError(f"stop: expected strings that are not empty, found {stop!r}")
        tokens = self._prompts.encode(prompt)
        if not tokens:
            raise InputError("the prompt is empty")
        room = (self.context_length or math.inf) - len(tokens)
        if room < 1:
            raise InputError(
                f"the prompt has {len(tokens)} tokens, which leaves no room for an answer in the "
                f"model's context of {self.context_length}"
            )
        if max_tokens is not None:
            room = min(room, whole("max_tokens", max_tokens, 0, 2**63))
        # Some tokenisers spell a space only between tokens, so a continuation needs its context.
        context = tokens if isinstance(prompt, str) else None
        text = self._prompts.tokenizer.decode_stream(context, skip_special_tokens=True)
        return Generation(self._borrow, tokens, sampler, text, room, self._stop_tokens, stops)

    @contextmanager
    def _borrow(self) -> Iterator[Decoder]:
        """The last decoder is kept, since the next turn of a chat begins with its tokens."""
        try:
            decoder = self._idle.pop()
        except IndexError:
            decoder = Decoder(self.model)
        # That comes between two tokens. Any other exception may have come in the middle of one.
        with suppress(GeneratorExit):
            yield decoder
        self._idle.append(decoder)
