import asyncio
import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from offramp import CancelledError
from offramp._requests import WORKERS, RequestPool

# No shorter wait counts as a stall.
_PATIENCE = 1.0

T = TypeVar("T")


class Workers:
    """Threads that take work off the event loop, and stop it when it is cancelled or overdue."""

    def __init__(self, timeout: float = math.inf) -> None:
        """`timeout` counts from when a thread takes the work up."""
        self._pool = RequestPool()
        self._timeout = timeout
        self._started_by_thread: dict[int, float] = {}
        self._longest_success = 0.0

    @property
    def are_stalled(self) -> bool:
        """Whether every thread has been at its work far longer than any that has succeeded."""
        starts = list(self._started_by_thread.copy().values())
        patience = max(_PATIENCE, 2 * self._longest_success)
        return len(starts) == WORKERS and time.monotonic() - max(starts) > patience

    async def call(self, work: Callable[[Callable[[], bool]], T]) -> T:
        """`work` is given a function that says when to stop.

        Raises offramp's CancelledError when the time is up, even if the work has yet to notice.
        """
        # The pool keeps a cancelled job until its turn comes, but must not keep its tensors.
        wanted = [work]
        started: float | None = None

        def job(should_stop: Callable[[], bool]) -> T:
            nonlocal started
            started = self._started_by_thread[threading.get_ident()] = time.monotonic()
            try:
                result = wanted.pop()(should_stop)
                if not should_stop():
                    self._longest_success = max(self._longest_success, time.monotonic() - started)
                return result
            finally:
                del self._started_by_thread[threading.get_ident()]

        self._pool = self._pool.in_this_process()
        task = asyncio.ensure_future(self._pool.run(job))
        try:
            while not task.done():
                left = self._timeout - (0 if started is None else time.monotonic() - started)
                if left <= 0:
                    raise CancelledError(f"the run was stopped at the limit of {self._timeout:g} s")
                await asyncio.wait([task], timeout=None if math.isinf(left) else left)
            return task.result()
        finally:
            task.cancel()
            wanted.clear()

    async def call_in_steps(self, work: Callable[[Callable[[], None]], T], is_tiny: bool) -> T:
        """`work` calls the function that it is given between steps, which raises to stop it.

        Work that is tiny is done at once, so that it never waits behind work that is large.
        """

        def with_checkpoint(should_stop: Callable[[], bool]) -> T:
            def checkpoint() -> None:
                if should_stop():
                    raise CancelledError("the request was dropped")

            return work(checkpoint)

        return work(lambda: None) if is_tiny else await self.call(with_checkpoint)
