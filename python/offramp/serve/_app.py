import hmac
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import offramp
from offramp.serve import _protocol
from offramp.serve._http import json_response
from offramp.serve._metrics import Metrics
from offramp.serve._served import ServedModel
from offramp.serve._settings import Settings
from offramp.serve._workers import Workers

_Handler = Callable[[Request], Awaitable[Response]]


class _Server:
    def __init__(self, models: Mapping[str, offramp.Model], settings: Settings) -> None:
        self._token = settings.token
        self._metrics = Metrics()
        coders = Workers()
        self._served = {
            name: ServedModel(name, model, settings, self._metrics, coders)
            for name, model in models.items()
        }

    def routes(self) -> list[Route]:
        def guarded(path: str, handler: _Handler, method: str = "GET") -> Route:
            return Route(path, partial(self._authorised, handler), methods=[method])

        routes = [
            Route("/v2/health/live", self._live),
            Route("/v2/health/ready", self._ready),
            guarded("/v2", self._describe_server),
            guarded("/metrics", self._report_metrics),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                guarded(model, self._describe_model),
                guarded(f"{model}/ready", self._model_ready),
                guarded(f"{model}/infer", self._infer, "POST"),
            ]
        return routes

    async def _authorised(self, handler: _Handler, request: Request) -> Response:
        if self._token is not None:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
            if scheme.lower() != "bearer" or not matches:
                message = "the bearer token is missing or wrong"
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return await handler(request)

    def _find(self, request: Request) -> ServedModel:
        name = request.path_params["name"]
        if name not in self._served:
            raise HTTPException(
                404, f"unknown model {name!r}: expected one of {list(self._served)}"
            )
        if request.path_params.get("version", _protocol.VERSION) != _protocol.VERSION:
            raise HTTPException(404, f"the only version of {name!r} is {_protocol.VERSION}")
        return self._served[name]

    async def _live(self, request: Request) -> Response:
        return json_response({"live": True})

    async def _ready(self, request: Request) -> Response:
        is_ready = all(served.is_ready for served in self._served.values())
        return json_response({"ready": is_ready}, 200 if is_ready else 503)

    async def _describe_server(self, request: Request) -> Response:
        extensions = ["binary_tensor_data"]
        return json_response(
            {"name": "offramp", "version": offramp.__version__, "extensions": extensions}
        )

    async def _report_metrics(self, request: Request) -> Response:
        text = prometheus.generate_latest(self._metrics.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    async def _describe_model(self, request: Request) -> Response:
        return json_response(self._find(request).description)

    async def _model_ready(self, request: Request) -> Response:
        served = self._find(request)
        name, is_ready = served.description["name"], served.is_ready
        return json_response({"name": name, "ready": is_ready}, 200 if is_ready else 503)

    async def _infer(self, request: Request) -> Response:
        return await self._find(request).infer(request)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code, error.headers)
    return json_response({"error": "an internal error; the server's log has more"}, 500)


def create_app(models: Mapping[str, offramp.Model], settings: Settings | None = None) -> Starlette:
    """An ASGI application that serves these models under these names, and never loads another."""
    return Starlette(
        routes=_Server(models, settings or Settings()).routes(),
        exception_handlers={HTTPException: _error_response, Exception: _error_response},
    )
