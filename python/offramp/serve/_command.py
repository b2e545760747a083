"""`offramp serve`."""

import argparse
import contextlib
import ipaddress
import math
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import offramp
from offramp.serve import Settings, _uvicorn, create_app

_TOKEN_VARIABLE = "OFFRAMP_TOKEN"


def serve(argv: Sequence[str]) -> int:
    arguments = _parser().parse_args(argv)
    try:
        settings = _settings(arguments)
        with _bind(arguments.host, arguments.port) as listener:
            app = create_app(_load_models(arguments), settings)
            # uvicorn finishes the requests in flight, and then raises the signal again.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: sys.exit(0))
            listener.listen()
            _announce(listener, settings)
            _uvicorn.run(app, listener, settings, arguments.shutdown_timeout)
    except (offramp.Error, OSError, UnicodeError) as error:
        print(f"offramp: error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "offramp serve", description="Serves models over HTTP, by the Open Inference Protocol."
    )
    add, defaults = parser.add_argument, Settings()
    add("models", nargs="+", metavar="MODEL", help="an ONNX or TFLite file, or NAME=FILE")
    add("--host", default="127.0.0.1", help="the address to listen on (default %(default)s)")
    add("--port", type=int, default=8000, help="0 takes any free one (default %(default)s)")
    add("--token-file", type=Path, help=f"holds the bearer token; or set {_TOKEN_VARIABLE}")
    for name, kind, text in [
        ("max_request_bytes", int, "a larger body gets 413"),
        ("max_response_bytes", int, "a request for a larger answer gets 400"),
        ("read_timeout", float, "seconds for the headers to arrive, and then for the body"),
        ("run_timeout", float, "seconds after which a run is stopped, and gets 504"),
        ("max_queue", int, "requests that one model holds; the next gets 503"),
        ("max_batch", int, "above 1, joins requests along their first axis up to this many rows"),
        ("batch_wait", float, "seconds that a request waits for others to join it"),
    ]:
        flag = "--" + name.replace("_", "-")
        add(flag, type=kind, default=getattr(defaults, name), help=f"{text} (default %(default)s)")
    text = "seconds that requests get to finish after SIGTERM (default %(default)s)"
    add("--shutdown-timeout", type=_seconds, default=20, help=text)
    add("-d", "--device", default="auto", metavar="NAME,...", help="in order of preference")
    add("--fallback", default="warn", choices=["allow", "warn", "forbid"])
    add("--precision", default="fp32", choices=["fp32", "tf32", "fp16", "bf16"])
    add("--threads", type=int, help="CPU threads (default: the usable cores)")
    add("--shape", type=_shape, action="append", default=[], metavar="NAME=SIZES")
    add("--option", type=_setting, action="append", default=[], metavar="KEY=VALUE")
    add("--ops", action="append", default=[], metavar="LIBRARY", help="a library of custom ops")
    add("--max-memory", type=int, help="the most working memory of each model, in bytes")
    add("--max-allocation", type=int, help="the largest tensor or arena, in bytes")
    return parser


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected 0 or more seconds, found {text!r}")


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    parts = sizes.replace("x", ",").split(",")
    if not name or not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"expected NAME=1,3,224,224, found {text!r}")
    return name, [int(part) for part in parts]


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected DEVICE.NAME=VALUE, found {text!r}")
    return key, value


def _read_token(file: Path | None) -> str | None:
    """The token is never an argument, where other users could read it."""
    try:
        return file.read_text("utf-8-sig") if file else os.environ.get(_TOKEN_VARIABLE)
    except UnicodeError as error:
        raise offramp.InputError(f"{file}: the token is not UTF-8; save the file so") from error


def _settings(arguments: argparse.Namespace) -> Settings:
    token = _read_token(arguments.token_file)
    return Settings(
        token=token and token.strip(),
        max_request_bytes=arguments.max_request_bytes,
        max_response_bytes=arguments.max_response_bytes,
        read_timeout=arguments.read_timeout,
        run_timeout=arguments.run_timeout,
        max_queue=arguments.max_queue,
        max_batch=arguments.max_batch,
        batch_wait=arguments.batch_wait,
    )


def _load_models(arguments: argparse.Namespace) -> dict[str, offramp.Model]:
    options: dict[str, Any] = {
        "devices": arguments.device,
        "fallback": arguments.fallback,
        "precision": arguments.precision,
        "threads": arguments.threads,
        "shapes": dict(arguments.shape),
        "options": dict(arguments.option),
        "limits": offramp.Limits(
            max_allocation=arguments.max_allocation, max_memory=arguments.max_memory
        ),
        "custom_ops": [op for library in arguments.ops for op in offramp.load_ops(library)],
    }
    models = {}
    for text in arguments.models:
        is_named = "=" in text and not Path(text).exists()
        name, path = text.split("=", 1) if is_named else (Path(text).stem, text)
        if name in models:
            raise offramp.InputError(f"two models are named {name!r}; give them as NAME=FILE")
        models[name] = offramp.load(path, **options)
    return models


def _bind(host: str, port: int) -> socket.socket:
    """Before the models load, so that a port in use shows at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, None, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address[0], port, *address[2:]))
    except (OSError, OverflowError) as error:
        raise offramp.InputError(f"cannot listen on {host} port {port}: {error}") from error
    return listener


def _announce(listener: socket.socket, settings: Settings) -> None:
    host, port = listener.getsockname()[:2]
    if settings.token is None and not ipaddress.ip_address(host).is_loopback:
        print("offramp: warning: other machines can connect, and no token is set", file=sys.stderr)
    print(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
