import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from offramp._errors import DeviceError

# Enough for one request to upload, one to compute and one to download at once.
WORKERS = 3
_MAX_WAITING = 256

T = TypeVar("T")
# Takes a function that says when to stop.
Request = Callable[[Callable[[], bool]], T]


class RequestPool:
    """The threads behind `Model.submit`.

    They are Python's own rather than the library's, so that the interpreter waits for them at exit.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        # None until it has a thread.
        self._workers: ThreadPoolExecutor | None = None
        self._room = threading.Semaphore(_MAX_WAITING)

    def in_this_process(self) -> "RequestPool":
        """The child of a fork has none of the threads, and needs a new pool."""
        return self if self._pid == os.getpid() else RequestPool()

    def submit(self, request: Request[T]) -> Future[T]:
        self._room.acquire()
        return self._start(request)

    async def run(self, request: Request[T]) -> T:
        while not self._room.acquire(blocking=False):
            await asyncio.sleep(0.002)
        return await asyncio.wrap_future(self._start(request))

    def _start(self, request: Request[T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            workers = self._workers or ThreadPoolExecutor(WORKERS, thread_name_prefix="offramp")
            try:
                workers.submit(self._serve, request, future)
                self._workers = workers
                return future
            except RuntimeError as error:
                # The executor queues a request before it starts a thread, so any other can take it.
                if self._workers is not None and "can't start new thread" in str(error):
                    return future
                failure = DeviceError(f"cannot start a thread for the request: {error}")
        self._room.release()
        future.set_exception(failure)
        return future

    def _serve(self, request: Request[T], future: Future[T]) -> None:
        # The future stays pending while it runs, because only then can it be cancelled.
        self._room.release()
        if future.cancelled():
            future.set_running_or_notify_cancel()
            return
        try:
            result = request(future.cancelled)
        except BaseException as error:
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(result)
