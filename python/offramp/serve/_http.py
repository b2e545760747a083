"""Reading requests with bounds on their size and time, and answering in the protocol's form."""

import asyncio
import contextlib
import json
import zlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from offramp.serve._settings import Settings

# What proxies log for a client that left before its answer.
CLIENT_LEFT = 499
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
# The HTTP library buffers as much for any connection, so no budget refuses it.
_SMALL_BYTES = 64 << 10
_SEND_BYTES = 256 << 10

T = TypeVar("T")


def json_response(
    content: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Escapes all but ASCII, because names and messages need not be valid UTF-8."""
    return Response(json.dumps(content), status, headers, "application/json")


def busy(message: str) -> HTTPException:
    return HTTPException(503, message, {"Retry-After": "1"})


class Budget:
    """Bounds the memory of the bodies that are on their way, however slow their clients are."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit = limit
        self._what = what
        self._held = 0

    @contextlib.contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that adds bytes to one body's share, or raises a 503."""
        size = 0

        def add(more: int) -> None:
            nonlocal size
            if size + more > _SMALL_BYTES and self._held + more > self._limit:
                raise busy(f"{self._held} bytes of {self._what} are on their way already")
            size += more
            self._held += more

        try:
            yield add
        finally:
            self._held -= size


class PiecewiseResponse(Response):
    """Hands its body over as fast as the client takes it, and never copies the whole."""

    def __init__(
        self,
        pieces: list[bytes],
        budget: Budget,
        media_type: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._pieces = pieces
        self._budget = budget
        self._size = sum(map(len, pieces))
        super().__init__(
            b"", 200, {**(headers or {}), "Content-Length": str(self._size)}, media_type
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._budget.share() as add:
            add(self._size)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            unsent = bytearray()
            for piece in self._pieces:
                if len(unsent) >= _SEND_BYTES:
                    await send(
                        {"type": "http.response.body", "body": bytes(unsent), "more_body": True}
                    )
                    unsent.clear()
                    # Sending waits only for a slow client, and the others need their turn.
                    await asyncio.sleep(0)
                unsent += piece
            await send({"type": "http.response.body", "body": bytes(unsent)})


async def read_body(request: Request, settings: Settings, budget: Budget) -> bytes:
    """The body as it was sent, which may be compressed."""
    limit = settings.max_request_bytes
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit)
    try:
        return await asyncio.wait_for(_collect(request, limit, budget), settings.read_timeout)
    except asyncio.TimeoutError as error:
        message = f"the body did not arrive within {settings.read_timeout:g} s"
        raise HTTPException(408, message, {"Connection": "close"}) from error
    except ClientDisconnect as error:
        raise HTTPException(CLIENT_LEFT, "the client left") from error


async def unless_client_leaves(request: Request, work: Awaitable[T]) -> T:
    """Cancels the work if the client does leave. The body must have been read."""
    working = asyncio.ensure_future(work)
    leaving = asyncio.ensure_future(_until_disconnect(request))
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(CLIENT_LEFT, "the client left")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _until_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the request is larger than the limit of {limit} bytes")


async def _collect(request: Request, limit: int, budget: Budget) -> bytes:
    chunks, size = [], 0
    with budget.share() as add:
        async for chunk in request.stream():
            size += len(chunk)
            if size > limit:
                raise _too_large(limit)
            add(len(chunk))
            chunks.append(chunk)
    return b"".join(chunks)


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in _WINDOW_BITS:
        raise HTTPException(415, f"expected gzip or deflate as the encoding, found {encoding!r}")
    inflater = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        inflated = inflater.decompress(body, limit + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not {encoding}: {error}") from error
    if len(inflated) > limit:
        raise _too_large(limit)
    if not inflater.eof:
        raise HTTPException(400, f"the {encoding} data is cut short")
    return inflated
