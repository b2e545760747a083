"""The answer to an inference request. One that would be too large is an InputError."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from offramp import InputError, Model
from offramp.serve import _tensors
from offramp.serve._protocol import VERSION, Arrays, InferenceRequest


@dataclass(frozen=True)
class Reply:
    pieces: list[bytes]
    # The length of the JSON, if raw bytes follow it.
    header_length: int | None


def refuse_if_too_large(request: InferenceRequest, model: Model, limit: int) -> None:
    """Before the run, as far as the outputs' shapes follow from those of the inputs."""
    sizes: dict[int | str, int] = {}
    for info in model.inputs:
        if info.shape is not None and info.name in request.inputs:
            given = request.inputs[info.name].shape
            named = zip(info.shape, given, strict=False)
            sizes.update((name, size) for name, size in named if isinstance(name, str))
    least = 0
    for info in model.outputs:
        if info.name in request.outputs and info.shape is not None and info.dtype is not None:
            count = math.prod(it if isinstance(it, int) else sizes.get(it, 0) for it in info.shape)
            least += count * _tensors.least_bytes(info.dtype, request.outputs[info.name])
    _check_size(least, limit)


def format_reply(
    name: str,
    request: InferenceRequest,
    results: Arrays,
    limit: int,
    checkpoint: Callable[[], None],
) -> Reply:
    least = sum(
        results[output].size * _tensors.least_bytes(results[output].dtype, is_binary)
        for output, is_binary in request.outputs.items()
    )
    _check_size(least, limit)
    size = 0

    def collect(pieces: Iterator[bytes]) -> list[bytes]:
        nonlocal size
        collected = []
        for piece in pieces:
            checkpoint()
            size += len(piece)
            _check_size(size, limit)
            collected.append(piece)
        return collected

    blobs = {
        output: collect(_tensors.to_bytes(results[output]))
        for output, is_binary in request.outputs.items()
        if is_binary
    }
    header = collect(_header(name, request, results, blobs))
    pieces = [*header, *(piece for blob in blobs.values() for piece in blob)]
    return Reply(pieces, sum(map(len, header)) if blobs else None)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"the response would be larger than the limit of {limit} bytes")


def _header(
    name: str, request: InferenceRequest, results: Arrays, blobs: dict[str, list[bytes]]
) -> Iterator[bytes]:
    identity = {} if request.id is None else {"id": request.id}
    yield _open_object({**identity, "model_name": name, "model_version": VERSION}, "outputs")
    yield b"["
    for position, output in enumerate(request.outputs):
        array = results[output]
        datatype = _tensors.DATATYPE_NAMES[array.dtype]
        entry = {"name": output, "datatype": datatype, "shape": array.shape}
        if position:
            yield b", "
        if output in blobs:
            parameters = {"binary_data_size": sum(map(len, blobs[output]))}
            yield json.dumps({**entry, "parameters": parameters}).encode()
            continue
        yield _open_object(entry, "data")
        try:
            yield from _tensors.to_json(array)
        except InputError as error:
            raise InputError(f"output '{output}': {error}") from error
        yield b"}"
    yield b"]}"


def _open_object(members: dict[str, Any], last_key: str) -> bytes:
    """An object, up to where the value of its last member goes."""
    return f'{json.dumps(members).removesuffix("}")}, "{last_key}": '.encode()
