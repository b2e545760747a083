from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

from numpy.typing import NDArray

from offramp import _core
from offramp._errors import InputError, UnsupportedError
from offramp._options import whole
from offramp._reports import Explanation, Profile, to_profile, to_report
from offramp._requests import Request, RequestPool
from offramp._session import Session
from offramp._values import ValueInfo, decode, decode_outputs, encode_all, encode_out, to_info


class Model:
    """A loaded model, from `offramp.load`. Any number of threads may use it at once."""

    __module__ = "offramp"

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self._inputs = {info.name: info for info in map(to_info, core.inputs())}
        self._outputs = [to_info(parts) for parts in core.outputs()]
        self._requests = RequestPool()

    @property
    def inputs(self) -> list[ValueInfo]:
        """What a run must supply. It may also replace initializers that are listed as inputs."""
        return list(self._inputs.values())

    @property
    def outputs(self) -> list[ValueInfo]:
        return list(self._outputs)

    @property
    def metadata(self) -> dict[str, str]:
        """The file's `metadata_props`."""
        return dict(self._core.metadata())

    @property
    def weights(self) -> list[ValueInfo]:
        """The initializers and Constant nodes of the main graph."""
        return [to_info(parts) for parts in self._core.weights()]

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        on_device: bool = False,
        should_stop: Callable[[], bool] | None = None,
    ) -> dict[str, Any]:
        """Returns new NumPy arrays by name, in the order of `outputs`. It releases the GIL.

        An input is anything NumPy can make an array of, or a tensor on the model's GPU. On the
        host, floats of another width are converted, and so are integers, unless a value would
        change. ONNX's sequences are lists, its maps are dicts, and an empty optional is None.

        Args:
            out: Arrays, or tensors on the GPU, to write some of the outputs into.
            on_device: Gives the other outputs as DeviceArrays.
            should_stop: Is polled between steps, and True ends the run with a CancelledError.
        """
        return self._run(
            encode_all(inputs, self._inputs), out, out and encode_out(out), on_device, should_stop
        )

    def submit(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        on_device: bool = False,
    ) -> Future[dict[str, Any]]:
        """Runs on a background thread; errors arrive in the future. Blocks while the queue is full.

        Leave the arrays unchanged until the future is done. Cancelling it stops even a run that has
        begun.
        """
        self._requests = self._requests.in_this_process()
        try:
            request = self._request(inputs, out, on_device)
        except InputError as error:
            failed: Future[dict[str, Any]] = Future()
            failed.set_exception(error)
            return failed
        return self._requests.submit(request)

    async def run_async(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        on_device: bool = False,
    ) -> dict[str, Any]:
        """`submit` for asyncio: it never blocks the event loop, and cancelling stops the run."""
        self._requests = self._requests.in_this_process()
        return await self._requests.run(self._request(inputs, out, on_device))

    def session(self, state: Mapping[str, str] | None = None) -> Session:
        """Starts a series of runs that keep their state, such as a key-value cache, on the device.

        Args:
            state: Each input of the state, with the output that feeds it next. By default the
                pairs are found by their usual names: `past_key_values.*` with `present.*`, and
                `past_*` with `present_*`.
        """
        if state is not None and not (
            isinstance(state, Mapping) and all(isinstance(n, str) for p in state.items() for n in p)
        ):
            raise InputError(f"state: expected a dict from input to output names, found {state!r}")
        return Session(self._core.session(dict(state or {})), self._inputs)

    def explain(self) -> Explanation:
        """The partitions, what was fused, the transfers, and why a device declined a node."""
        return to_report(Explanation, self._core.explain())

    def profile(self, inputs: Mapping[str, Any], runs: int = 10) -> Profile:
        """Times each step, with the device's own clock, in as many runs as asked."""
        count = whole("runs", runs, 1, 2**31)
        return to_profile(self._core.profile(encode_all(inputs, self._inputs), count))

    def weight(self, name: str) -> NDArray[Any]:
        """A copy of one of `weights`."""
        array: NDArray[Any] = decode(self._core.weight(str(name)))
        return array

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Replaces weights with copies of the same shape, and compiles the model again.

        Each run sees all of the change or none of it. The file is left as it is.
        """
        self._core.set_weights(encode_all(weights, {info.name: info for info in self.weights}))

    def release_memory(self) -> None:
        """Gives back the working memory that is kept between runs."""
        self._core.release_memory()

    def __repr__(self) -> str:
        outputs = [info.name for info in self._outputs]
        return f"<offramp.Model inputs={list(self._inputs)} outputs={outputs}>"

    def _why_rows_may_mix(self) -> str | None:
        """None if the graph shows that a row's outputs do not depend on the rest of its batch."""
        try:
            self._core.require_independent_rows()
        except (InputError, UnsupportedError) as error:
            return str(error)
        return None

    def _request(
        self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None, on_device: bool
    ) -> Request[dict[str, Any]]:
        # On the caller's thread, because that is where a GPU tensor's current stream is known.
        encoded = encode_all(inputs, self._inputs)
        encoded_out = out and encode_out(out)
        return partial(self._run, encoded, out and dict(out), encoded_out, on_device)

    def _run(
        self,
        inputs: dict[str, Any],
        out: Mapping[str, Any] | None,
        encoded_out: Any,
        on_device: bool,
        should_stop: Callable[[], bool] | None,
    ) -> dict[str, Any]:
        outputs = self._core.run(inputs, encoded_out or None, bool(on_device), should_stop)
        return decode_outputs(outputs, out)
