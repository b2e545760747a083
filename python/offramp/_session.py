import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from offramp import _core
from offramp._errors import InputError
from offramp._options import whole
from offramp._values import ValueInfo, decode_outputs, encode_all, encode_out


class Session:
    """Runs of one model that keep its state between them, from `Model.session`.

    It gives what passing the state in and out of `Model.run` would. One thread may use it at a
    time. A call that fails or is cancelled leaves the state as it was.
    """

    __module__ = "offramp"

    def __init__(self, core: _core.Session, inputs: Mapping[str, ValueInfo]) -> None:
        self._core = core
        self._inputs = inputs
        self._in_use = threading.Lock()

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        on_device: bool = False,
        should_stop: Callable[[], bool] | None = None,
        logits_to_keep: int = 0,
    ) -> dict[str, Any]:
        """As `Model.run`, but the state is neither given nor returned.

        Args:
            logits_to_keep: If positive, the output `logits` has only so many of its last
                positions, which saves a prompt much time and memory.
        """
        kept = whole("logits_to_keep", logits_to_keep, 0, 2**31)
        encoded = encode_all(inputs, self._inputs)
        with self._alone() as core:
            outputs = core.run(
                encoded, encode_out(out) if out else None, bool(on_device), should_stop, kept
            )
        return decode_outputs(outputs, out)

    @property
    def length(self) -> int:
        """The rows in the longest cache."""
        with self._alone() as core:
            return core.length()

    def reset(self) -> None:
        """Goes back to the start: empty caches, and zeros for other state."""
        with self._alone() as core:
            core.reset()

    def copy(self) -> "Session":
        """A session that goes on from the same state by itself."""
        with self._alone() as core:
            return Session(core.copy(), self._inputs)

    def rewind(self, length: int) -> None:
        """Drops the caches' rows past `length`. State that is not a cache cannot go back."""
        with self._alone() as core:
            core.rewind(whole("length", length, 0, 2**63))

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Copies, by the names of the inputs. There are none before the first run."""
        with self._alone() as core:
            return decode_outputs(core.get_state(), None)

    def set_state(self, arrays: Mapping[str, Any]) -> None:
        """Replaces the state of these inputs with copies of the arrays."""
        with self._alone() as core:
            core.set_state(encode_all(arrays, self._inputs))

    def __copy__(self) -> "Session":
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Session":
        return self.copy()

    @contextmanager
    def _alone(self) -> Iterator[_core.Session]:
        if not self._in_use.acquire(blocking=False):
            raise InputError("the session is in use; give each thread a session of its own")
        try:
            yield self._core
        finally:
            self._in_use.release()
