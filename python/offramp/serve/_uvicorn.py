"""Runs the application under uvicorn, with bounds on what a connection and a shutdown may take."""

import asyncio
import contextlib
import math
import os
import resource
import socket
import threading

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from offramp.serve._http import json_response
from offramp.serve._settings import Settings

_MAX_HEADER_BYTES = 64 << 10
# For cancelled runs to stop, which they do only between two steps.
_SECONDS_TO_STOP = 2


def run(app: ASGIApp, listener: socket.socket, settings: Settings, shutdown_timeout: float) -> None:
    """Serves until a signal arrives. The process then ends within a bounded time."""
    _allow_all_descriptors()
    config = uvicorn.Config(
        _answering_at_shutdown(app),
        # Of uvicorn's parsers, it is h11 that bounds the size of headers.
        http=_protocol_with_deadlines(settings.read_timeout),
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        ws="none",
        timeout_graceful_shutdown=math.ceil(shutdown_timeout),
        log_level="warning",
        access_log=False,
        lifespan="off",
    )
    try:
        uvicorn.Server(config).run([listener])
    except SystemExit as request:
        # Python would wait for a thread that is in the middle of a long step.
        last_resort = threading.Timer(_SECONDS_TO_STOP, os._exit, [1 if request.code else 0])
        last_resort.daemon = True
        last_resort.start()
        raise


def _allow_all_descriptors() -> None:
    """Under the usual soft limit, a thousand idle connections would keep everyone else out."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _answering_at_shutdown(app: ASGIApp) -> ASGIApp:
    """uvicorn cancels a request only when the time for shutting down is up."""

    async def answering(scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def noting(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            await app(scope, receive, noting)
        except asyncio.CancelledError:
            if not has_begun:
                refusal = json_response({"error": "the server is shutting down"}, 503)
                await refusal(scope, receive, send)

    return answering


def _protocol_with_deadlines(seconds: float) -> type[H11Protocol]:
    class Protocol(H11Protocol):
        """Drops a client that is slow to send its headers, or to take its reply.

        uvicorn has no such setting: its one timer starts after a reply, and any byte stops it.
        """

        _watchdog: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._watch(seconds)

        def on_response_complete(self) -> None:
            self._watch(self.timeout_keep_alive + seconds)
            super().on_response_complete()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._watch(seconds)

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            if self._watchdog:
                self._watchdog.cancel()

        def _watch(self, delay: float) -> None:
            if self._watchdog:
                self._watchdog.cancel()
            self._watchdog = self.loop.call_later(delay, self._drop_if_waiting)

        def _drop_if_waiting(self) -> None:
            if not self.cycle or self.cycle.response_complete or self.flow.write_paused:
                self.transport.abort()

    return Protocol
