import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from offramp import _core
from offramp._errors import InputError
from offramp._reports import Explanation, StepTime, to_explanation, to_step_time
from offramp._values import ValueInfo, decode, encode, to_info

# Enough for one request to upload, one to compute and one to download at once.
_WORKERS = 3
_MAX_WAITING = 256


class Model:
    """A loaded model, from `offramp.load`. Any number of threads may use it at once."""

    __module__ = "offramp"

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self._inputs = {info.name: info for info in map(to_info, core.inputs())}
        self._outputs = [to_info(parts) for parts in core.outputs()]
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="offramp")
        self._room = threading.Semaphore(_MAX_WAITING)

    @property
    def inputs(self) -> list[ValueInfo]:
        """What a run must supply. It may also replace initializers that are listed as inputs."""
        return list(self._inputs.values())

    @property
    def outputs(self) -> list[ValueInfo]:
        return list(self._outputs)

    def run(
        self, inputs: Mapping[str, Any], *, should_stop: Callable[[], bool] | None = None
    ) -> dict[str, Any]:
        """Returns new NumPy arrays by name, in the order of `outputs`. It releases the GIL.

        An input is anything NumPy can make an array of. Floats of another width are converted, and
        so are integers, unless a value would change. ONNX's sequences are lists, its maps are
        dicts, and an empty optional is None.

        `should_stop` is polled between steps, and True ends the run with a CancelledError.
        """
        outputs = self._core.run(self._encode(inputs), should_stop)
        return {name: decode(value) for name, value in outputs.items()}

    def submit(self, inputs: Mapping[str, Any]) -> Future[dict[str, Any]]:
        """Runs on a background thread; errors arrive in the future. Blocks while the queue is full.

        Leave the arrays unchanged until the future is done. Cancelling it stops even a run that has
        begun.
        """
        future: Future[dict[str, Any]] = Future()
        self._room.acquire()
        self._workers.submit(
            self._serve, dict(inputs) if isinstance(inputs, Mapping) else inputs, future
        )
        return future

    def explain(self) -> Explanation:
        """The partitions, the transfers, and why a device declined a node."""
        return to_explanation(self._core.explain())

    def profile(self, inputs: Mapping[str, Any]) -> list[StepTime]:
        """Runs once, waiting for every step in order to time it."""
        return [to_step_time(step) for step in self._core.profile(self._encode(inputs))]

    def __repr__(self) -> str:
        outputs = [info.name for info in self._outputs]
        return f"<offramp.Model inputs={list(self._inputs)} outputs={outputs}>"

    def _encode(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(inputs, "items"):
            raise InputError(
                f"expected a dict with the keys {list(self._inputs)}, found {type(inputs).__name__}"
            )
        known = self._inputs
        return {str(name): encode(name, value, known.get(name)) for name, value in inputs.items()}

    def _serve(self, inputs: Mapping[str, Any], future: Future[dict[str, Any]]) -> None:
        # The future stays pending while it runs, because only then can it be cancelled.
        self._room.release()
        try:
            outputs = {} if future.cancelled() else self.run(inputs, should_stop=future.cancelled)
        except BaseException as error:
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(outputs)
