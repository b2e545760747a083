"""Offramp on Ray: a predictor for Ray Data, and the server as a Ray Serve deployment.

It needs the `ray` extra. A path must lead to the model on every node; bytes travel with the job.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

import offramp
from offramp import _columns
from offramp._load import ModelSource

__all__ = ["Predictor", "deployment"]

_Arrays = dict[str, NDArray[Any]]


def _load_for_actor(model: ModelSource, options: Mapping[str, Any]) -> offramp.Model:
    """Ray shows an actor its own GPUs alone, but does not hold it to its share of the cores."""
    resources = ray.get_runtime_context().get_assigned_resources()
    defaults: dict[str, Any] = {
        "devices": "cuda" if resources.get("GPU") else "cpu",
        "threads": max(1, int(resources.get("CPU", 1))),
    }
    return offramp.load(model, **{**defaults, **options})


def _takes_one_row(model: offramp.Model) -> bool:
    """A model that is fixed to a larger batch can only be given batches as they come."""
    firsts = [info.shape[0] for info in model.inputs if info.shape]
    return all(size == 1 or isinstance(size, str) for size in firsts)


class Predictor:
    """For `Dataset.map_batches(Predictor, fn_constructor_args=[path], ...)`.

    Columns that are named after the model's inputs go in, and give way to its outputs; the others
    stay. Keyword arguments go to `offramp.load`, where `threads` and `devices` default to what Ray
    gave the actor.

    Ray decides which rows share a batch. So unless the graph shows that rows do not affect one
    another, each runs alone.
    """

    def __init__(self, model: ModelSource, **options: Any) -> None:
        self.model = _load_for_actor(model, options)
        reason = self.model._why_rows_may_mix() if _takes_one_row(self.model) else None
        self._runs_rows_alone = reason is not None
        if reason:
            warnings.warn(f"each row runs alone, which is slower: {reason}", stacklevel=2)

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        names = {info.name for info in self.model.inputs}
        columns = {name: np.asarray(batch[name]) for name in names if name in batch}
        count = len(next(iter(batch.values())))
        if count and (self._runs_rows_alone or any(map(_columns.holds_lists, columns.values()))):
            outputs = self._run_in_groups(columns, count)
        else:
            outputs = self._run(columns, count)
        return {**{name: it for name, it in batch.items() if name not in names}, **outputs}

    def _run_in_groups(self, columns: _Arrays, count: int) -> _Arrays:
        rows = {name: _columns.to_rows(name, column) for name, column in columns.items()}
        if self._runs_rows_alone:
            groups = [[row] for row in range(count)]
        else:
            groups = _columns.group_by_shape(rows, count)
        results = [
            self._run({name: np.stack([rows[name][i] for i in group]) for name in rows}, len(group))
            for group in groups
        ]
        return {
            name: _columns.to_column([np.asarray(outputs[name]) for outputs in results], groups)
            for name in results[0]
        }

    def _run(self, inputs: _Arrays, rows: int) -> _Arrays:
        outputs = self.model.run(inputs)
        for name, value in outputs.items():
            if np.shape(value)[:1] != (rows,):
                raise offramp.InputError(
                    f"output '{name}': expected one row for each of the batch's {rows}, "
                    f"found shape {list(np.shape(value))}"
                )
        return outputs


def deployment(
    models: Mapping[str, ModelSource],
    settings: "offramp.serve.Settings | None" = None,
    *,
    load_options: Mapping[str, Any] | None = None,
    **deployment_options: Any,
) -> Any:
    """An application for `ray.serve.run` that answers as `offramp serve` does.

    `load_options` are as for `Predictor`. Other keyword arguments, such as `num_replicas` and
    `ray_actor_options`, go to `ray.serve.deployment`.
    """
    from ray import serve
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

    from offramp.serve import Settings, create_app

    chosen = settings or Settings()

    class Delegated(Response):
        """Leaves the whole exchange to an ASGI application."""

        def __init__(self, app: Any, request: Request) -> None:
            self.app, self.request = app, request

        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            await self.app(self.request.scope, self.request.receive, send)

    class Offramp:
        def __init__(self) -> None:
            options = load_options or {}
            loaded = {name: _load_for_actor(model, options) for name, model in models.items()}
            self.app = create_app(loaded, chosen)

        async def __call__(self, request: Request) -> Response:
            return Delegated(self.app, request)

    options: dict[str, Any] = {"max_ongoing_requests": chosen.max_queue, **deployment_options}
    return serve.deployment(**options)(Offramp).bind()
