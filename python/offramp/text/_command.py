"""`offramp chat`."""

import argparse
import sys
from collections.abc import Iterator, Sequence

import offramp
from offramp.text import LanguageModel, load
from offramp.text._prompts import Messages

_SAMPLING = [
    ("max_tokens", int, "the most tokens in an answer"),
    ("temperature", float, "0 takes the likeliest token"),
    ("top_k", int, "draws from so many of the likeliest tokens"),
    ("top_p", float, "draws from the likeliest tokens that have this much probability"),
    ("min_p", float, "draws from the tokens with this share of the likeliest's probability"),
    ("repetition_penalty", float, "above 1, makes tokens that have occurred less likely"),
    ("seed", int, "makes the draws repeatable"),
]


def chat(argv: Sequence[str]) -> int:
    arguments = _parser().parse_args(argv)
    try:
        llm = load(
            arguments.model,
            file=arguments.file,
            devices=arguments.device.split(","),
            fallback=arguments.fallback,
            precision=arguments.precision,
            threads=arguments.threads,
        )
        _converse(llm, arguments)
    except offramp.Error as error:
        print(f"offramp: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    return 0


def _converse(llm: LanguageModel, arguments: argparse.Namespace) -> None:
    system = [{"role": "system", "content": arguments.system}] if arguments.system else []
    messages = list(system)
    for line in _lines() if arguments.prompt is None else [arguments.prompt]:
        turn = {"role": "user", "content": line}
        is_chat = llm.has_chat_template or system
        try:
            answer = _answer(llm, [*messages, turn] if is_chat else line, arguments)
        except offramp.InputError as error:
            if arguments.prompt is not None or not sys.stdin.isatty():
                raise
            print(f"offramp: error: {error}. The chat starts anew.", file=sys.stderr)
            messages = list(system)
        else:
            messages += [turn, {"role": "assistant", "content": answer}]


def _lines() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def _answer(llm: LanguageModel, prompt: str | Messages, arguments: argparse.Namespace) -> str:
    generation = llm.generate(prompt, **{name: getattr(arguments, name) for name, *_ in _SAMPLING})
    pieces = []
    for piece in generation:
        pieces.append(piece)
        # A model's text must not drive the terminal.
        shown = "".join(
            it for it in piece if it in "\n\t" or not (it < " " or "\x7f" <= it < "\xa0")
        )
        print(shown, end="", flush=True)
    print(flush=True)
    print(
        f"{len(generation.prompt_tokens)} tokens of prompt in "
        f"{generation.seconds_to_first_token:.2f} s, then {len(generation.tokens)} at "
        f"{generation.tokens_per_second:.1f} tokens a second",
        file=sys.stderr,
    )
    return "".join(pieces)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("offramp chat", description="Chats with a language model.")
    add = parser.add_argument
    add("model", metavar="FOLDER_OR_ID", help="a folder, or a model on the Hugging Face hub")
    add("--file", help="the ONNX file in it, such as onnx/model_q4.onnx")
    add("--prompt", help="answers this, and ends")
    add("--system", help="the system message")
    for name, kind, text in _SAMPLING:
        add("--" + name.replace("_", "-"), type=kind, help=text)
    add("-d", "--device", default="auto", metavar="NAME,...", help="in order of preference")
    add("--fallback", default="warn", choices=["allow", "warn", "forbid"])
    add("--precision", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    add("--threads", type=int, help="CPU threads (default: the usable cores)")
    return parser
