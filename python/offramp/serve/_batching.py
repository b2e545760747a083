import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offramp import Error
from offramp.serve._protocol import Arrays

# One batch is put together and copied while the other runs.
_BATCHES_IN_FLIGHT = 2


@dataclass(eq=False)
class _Waiting:
    inputs: Arrays
    rows: int
    future: "asyncio.Future[Arrays]"
    arrival: float = field(default_factory=time.monotonic)

    @property
    def form(self) -> dict[str, Any]:
        """Requests of one form can be joined."""
        return {name: (array.dtype, array.shape[1:]) for name, array in self.inputs.items()}


class Batcher:
    """Joins requests along their first axis, and gives each its own rows of the outputs."""

    def __init__(
        self,
        run_joined: Callable[[list[Arrays]], Awaitable[Arrays]],
        max_rows: int,
        wait: float,
        observe: Callable[[int], None],
    ) -> None:
        """`run_joined` runs a model whose rows are independent on the rows of several requests.

        `observe` is told the number of requests in each batch.
        """
        self._run_joined = run_joined
        self._max_rows = max_rows
        self._wait = wait
        self._observe = observe
        self._waiting: list[_Waiting] = []
        self._arrived = asyncio.Event()
        self._workers: set[asyncio.Task[None]] = set()

    async def run(self, inputs: Arrays) -> Arrays:
        rows = {len(array) if array.ndim else -1 for array in inputs.values()}
        if len(rows) != 1 or not 0 < min(rows) < self._max_rows:
            return await self._run_joined([inputs])
        request = _Waiting(inputs, rows.pop(), asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._arrived.set()
        self._workers = {worker for worker in self._workers if not worker.done()}
        if len(self._workers) < _BATCHES_IN_FLIGHT:
            self._workers.add(asyncio.create_task(self._work()))
        return await request.future

    async def _work(self) -> None:
        while batch := self._next_batch():
            remaining = batch[0].arrival + self._wait - time.monotonic()
            if remaining > 0 and sum(it.rows for it in batch) < self._max_rows:
                self._arrived.clear()
                timer = asyncio.get_running_loop().call_later(remaining, self._arrived.set)
                await self._arrived.wait()
                timer.cancel()
            else:
                self._waiting = [it for it in self._waiting if it not in batch]
                await self._answer(batch)

    def _next_batch(self) -> list[_Waiting]:
        self._waiting = [it for it in self._waiting if not it.future.done()]
        batch: list[_Waiting] = []
        rows = 0
        for request in self._waiting:
            if rows + request.rows <= self._max_rows and request.form == self._waiting[0].form:
                batch.append(request)
                rows += request.rows
        return batch

    async def _answer(self, batch: list[_Waiting]) -> None:
        self._observe(len(batch))
        running = asyncio.ensure_future(self._run_and_split(batch))
        # Once every client has gone, so may the run.
        answered = asyncio.gather(*(it.future for it in batch), return_exceptions=True)
        answered.add_done_callback(lambda _: running.cancel())
        await asyncio.wait([running])
        if running.cancelled():
            return
        error = running.exception()
        if isinstance(error, Error) and len(batch) > 1:
            # One bad request must not fail the others.
            await asyncio.gather(*(self._answer([request]) for request in batch))
            return
        for position, request in enumerate(batch):
            if request.future.done():
                continue
            if error is None:
                request.future.set_result(running.result()[position])
            else:
                request.future.set_exception(error)

    async def _run_and_split(self, batch: list[_Waiting]) -> list[Arrays]:
        outputs = await self._run_joined([it.inputs for it in batch])
        ends = np.cumsum([it.rows for it in batch])
        return [
            {name: array[end - it.rows : end] for name, array in outputs.items()}
            for it, end in zip(batch, ends, strict=True)
        ]
