"""One answer, as it is made."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence, Set
from contextlib import AbstractContextManager
from typing import Literal

from tokenizers import DecodeStream

from offramp.text._decoder import Decoder
from offramp.text._sampling import Sampler


class Generation(Iterator[str]):
    """Gives the text piece by piece, from `LanguageModel.generate`.

    Attributes:
        prompt_tokens: The prompt, as the model got it.
        tokens: Those made so far, without a stop token.
        finish_reason: None until the end; then "stop", or "length" if `max_tokens` or the model's
            context ended it.
    """

    __module__ = "offramp.text"

    def __init__(
        self,
        borrow_decoder: Callable[[], AbstractContextManager[Decoder]],
        prompt: list[int],
        sampler: Sampler,
        text: DecodeStream,
        most_tokens: float,
        stop_tokens: Set[int],
        stop_texts: Sequence[str],
    ) -> None:
        self.prompt_tokens = prompt
        self.tokens: list[int] = []
        self.finish_reason: Literal["stop", "length"] | None = None
        self._prompt_seconds = 0.0
        self._token_seconds = 0.0
        self._timed_tokens = 0
        tokens = self._make_tokens(borrow_decoder, sampler, most_tokens, stop_tokens)
        self._pieces = self._make_pieces(tokens, text, stop_texts)

    def __next__(self) -> str:
        return next(self._pieces)

    @property
    def seconds_to_first_token(self) -> float:
        return self._prompt_seconds

    @property
    def tokens_per_second(self) -> float:
        """After the first token, with sampling, and without the time that the caller took."""
        return self._timed_tokens / self._token_seconds if self._timed_tokens else 0.0

    def _make_tokens(
        self,
        borrow_decoder: Callable[[], AbstractContextManager[Decoder]],
        sampler: Sampler,
        most_tokens: float,
        stop_tokens: Set[int],
    ) -> Generator[int, None, None]:
        with borrow_decoder() as decoder:
            while len(self.tokens) < most_tokens:
                start = time.perf_counter()
                if self.tokens:
                    token = sampler.choose(decoder.extend(self.tokens[-1:]), decoder.tokens)
                    self._token_seconds += time.perf_counter() - start
                    self._timed_tokens += 1
                else:
                    token = sampler.choose(decoder.start(self.prompt_tokens), decoder.tokens)
                    self._prompt_seconds = time.perf_counter() - start
                if token in stop_tokens:
                    self.finish_reason = "stop"
                    return
                self.tokens.append(token)
                yield token
        self.finish_reason = "length"

    def _make_pieces(
        self, tokens: Generator[int, None, None], text: DecodeStream, stop_texts: Sequence[str]
    ) -> Iterator[str]:
        """Holds back what may yet turn out to begin a stop text."""
        held = ""
        for token in tokens:
            held += text.step(token) or ""
            if ends := [held.index(stop) for stop in stop_texts if stop in held]:
                tokens.close()
                self.finish_reason = "stop"
                held = held[: min(ends)]
                break
            free = next(
                (i for i in range(len(held)) if any(it.startswith(held[i:]) for it in stop_texts)),
                len(held),
            )
            if free:
                yield held[:free]
                held = held[free:]
        if held:
            yield held
