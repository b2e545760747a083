import time
from collections.abc import Awaitable, Callable
from functools import partial

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

import offramp
from offramp.serve import _http, _protocol, _reply
from offramp.serve._batching import Batcher
from offramp.serve._metrics import Metrics
from offramp.serve._protocol import Arrays, InferenceRequest
from offramp.serve._settings import Settings
from offramp.serve._workers import Workers

# Parsing or formatting this much takes a fraction of a millisecond.
_TINY_BYTES = 4096
# As many of the largest replies may wait for their clients to read them.
_REPLIES_IN_TRANSIT = 8


class ServedModel:
    """One model with its queue."""

    def __init__(
        self, name: str, model: offramp.Model, settings: Settings, metrics: Metrics, coders: Workers
    ) -> None:
        """`coders` parse requests and format replies."""
        if not name or "/" in name:
            raise offramp.InputError(f"expected a model's name without '/', found {name!r}")
        self.description = _protocol.describe(name, model)
        self._name = name
        self._model = model
        self._settings = settings
        self._metrics = metrics
        self._coders = coders
        self._runners = Workers(settings.run_timeout)
        self._queued = 0
        self._incoming = _http.Budget(settings.max_queue * settings.max_request_bytes, "requests")
        self._outgoing = _http.Budget(_REPLIES_IN_TRANSIT * settings.max_response_bytes, "replies")
        metrics.queued.labels(name).set_function(lambda: self._queued)
        self._run: Callable[[Arrays], Awaitable[Arrays]] = lambda it: self._run_joined([it])
        if settings.max_batch > 1:
            if reason := model._why_rows_may_mix():
                raise offramp.InputError(
                    f"requests to '{name}' cannot be batched: {reason}; serve it with --max-batch 1"
                )
            observe = metrics.batch_requests.labels(name).observe
            self._run = Batcher(
                self._run_joined, settings.max_batch, settings.batch_wait, observe
            ).run

    @property
    def is_ready(self) -> bool:
        """Whether a request would now be taken, and soon be run."""
        return self._queued < self._settings.max_queue and not self._runners.are_stalled

    async def infer(self, request: Request) -> Response:
        start = time.perf_counter()
        status = 500
        try:
            response = await self._admit(request)
            status = response.status_code
            self._metrics.seconds.labels(self._name).observe(time.perf_counter() - start)
            return response
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self._metrics.requests.labels(self._name, status).inc()

    async def _admit(self, request: Request) -> Response:
        # A request takes its place only once it is whole, so that a stalled one keeps nobody out.
        self._require_room()
        body = await _http.read_body(request, self._settings, self._incoming)
        self._require_room()
        self._queued += 1
        try:
            return await _http.unless_client_leaves(request, self._answer(request, body))
        except offramp.CancelledError as error:
            raise HTTPException(504, str(error)) from error
        except offramp.Error as error:
            # At run time a ModelError means that the inputs ask for more than the limits allow.
            is_clients = isinstance(error, offramp.InputError | offramp.ModelError)
            raise HTTPException(400 if is_clients else 500, str(error)) from error
        finally:
            self._queued -= 1

    def _require_room(self) -> None:
        if self._queued >= self._settings.max_queue:
            raise _http.busy(f"the queue is full: {self._queued} requests are running or waiting")

    async def _answer(self, request: Request, body: bytes) -> Response:
        encoding = request.headers.get("content-encoding", "identity").lower()
        header_length = request.headers.get(_protocol.HEADER_LENGTH)
        limit = self._settings.max_response_bytes

        def parse(checkpoint: Callable[[], None]) -> InferenceRequest:
            content = _http.decompress(body, encoding, self._settings.max_request_bytes)
            parser = _protocol.Parser(self._model, self._settings, checkpoint)
            return parser.parse(content, header_length)

        is_tiny = encoding == "identity" and len(body) <= _TINY_BYTES
        parsed = await self._coders.call_in_steps(parse, is_tiny)
        _reply.refuse_if_too_large(parsed, self._model, limit)
        results = await self._run(parsed.inputs)
        is_tiny = len(parsed.id or "") + sum(it.nbytes for it in results.values()) <= _TINY_BYTES
        reply = await self._coders.call_in_steps(
            partial(_reply.format_reply, self._name, parsed, results, limit),
            is_tiny and not any(it.dtype == object for it in results.values()),
        )
        if reply.header_length is None:
            return _http.PiecewiseResponse(reply.pieces, self._outgoing, "application/json")
        headers = {_protocol.HEADER_LENGTH: str(reply.header_length)}
        return _http.PiecewiseResponse(
            reply.pieces, self._outgoing, "application/octet-stream", headers
        )

    async def _run_joined(self, requests: list[Arrays]) -> Arrays:
        def run(should_stop: Callable[[], bool]) -> Arrays:
            inputs = requests[0]
            if len(requests) > 1:
                inputs = {name: np.concatenate([it[name] for it in requests]) for name in inputs}
            return self._model.run(inputs, should_stop=should_stop)

        return await self._runners.call(run)
