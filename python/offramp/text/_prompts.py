"""From text and chat messages to tokens."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from offramp._errors import InputError, ModelError
from offramp.text._files import ModelFiles

Messages = Sequence[Mapping[str, Any]]


class Prompts:
    def __init__(self, files: ModelFiles) -> None:
        text = files.text("tokenizer.json")
        if text is None:
            raise ModelError(f"{files.folder} has no tokeniser: tokenizer.json is missing")
        try:
            tokenizer = Tokenizer.from_str(text)
        except Exception as error:
            raise ModelError(f"tokenizer.json of {files.folder}: {error}") from None
        tokenizer.padding = tokenizer.truncation = None
        self.tokenizer = tokenizer.compile()
        settings = files.settings("tokenizer_config.json")
        self.named_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in (files.settings("special_tokens_map.json") | settings).items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        source = files.text("chat_template.jinja") or settings.get("chat_template")
        if isinstance(source, list):
            source = {it["name"]: it["template"] for it in source}.get("default")
        self._source: str | None = source
        added = self.tokenizer.added_tokens.values()
        special = "|".join(re.escape(token.content) for token in added if token.special)
        self._special = re.compile(special or "(?!)")

    @property
    def has_chat_template(self) -> bool:
        return self._source is not None

    def encode(self, prompt: str | Messages) -> list[int]:
        try:
            if isinstance(prompt, str):
                return list(self.tokenizer.encode(prompt).ids)
            return self._encode_chat(prompt)
        except UnicodeError as error:
            raise InputError(f"the prompt is not valid text: {error}") from None

    def _encode_chat(self, messages: Messages) -> list[int]:
        """A special token that a message spells stays text, so that it cannot end its turn."""
        if not isinstance(messages, Sequence) or not all(
            isinstance(message, Mapping) and "role" in message for message in messages
        ):
            raise InputError("prompt: expected a string, or a list of dicts with role and content")
        fence = secrets.token_hex(16)
        fenced = [
            {**message, "content": self._special.sub(rf"{fence}\g<0>{fence}", message["content"])}
            if isinstance(message.get("content"), str)
            else message
            for message in messages
        ]
        try:
            text = self._template.render(
                messages=fenced, add_generation_prompt=True, **self.named_tokens
            )
        except InputError:
            raise
        except Exception as error:
            raise ModelError(f"the chat template failed: {error}") from None
        return [
            token
            for i, part in enumerate(text.split(fence))
            for token in self.tokenizer.encode(
                part, add_special_tokens=False, encode_special_tokens=i % 2 == 1
            ).ids
        ]

    @cached_property
    def _template(self) -> Template:
        """With the settings and functions that published templates are written for."""
        if self._source is None:
            raise InputError("the model has no chat template, so the prompt must be a string")
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        sandbox.filters["tojson"] = lambda it, **how: json.dumps(
            it, **{"ensure_ascii": False} | how
        )
        sandbox.globals.update(raise_exception=_refuse, strftime_now=_format_now)
        try:
            return sandbox.from_string(self._source)
        except TemplateError as error:
            raise ModelError(f"it does not parse: {error}") from None


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"the chat template refuses these messages: {reason}")


def _format_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
