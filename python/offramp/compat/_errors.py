"""ONNX Runtime's exceptions. Each is also the error that Offramp raises for the same cause."""

from offramp._errors import (
    CancelledError,
    DeviceError,
    Error,
    InputError,
    ModelError,
    UnsupportedError,
)


class Fail(Error):
    pass


class InvalidArgument(InputError):
    pass


class NoSuchFile(ModelError):
    pass


class InvalidProtobuf(ModelError):
    pass


class InvalidGraph(ModelError):
    pass


class NotImplemented(UnsupportedError):
    pass


class EPFail(DeviceError):
    pass


class ModelLoadCanceled(CancelledError):
    pass


# Programs catch these too, but Offramp has no cause to raise them.
class DeviceReset(DeviceError):
    pass


class EngineError(Error):
    pass


class ModelLoaded(Error):
    pass


class ModelRequiresCompilation(Error):
    pass


class NoModel(Error):
    pass


class NotFound(Error):
    pass


class RuntimeException(Error):
    pass


# For these causes ONNX Runtime raises one of its own above, or one of Python's.
class Terminated(Fail, CancelledError):
    pass


class BadValue(InvalidArgument, ValueError):
    pass


class BadType(InvalidArgument, TypeError):
    pass


class BadBinding(InvalidArgument, RuntimeError):
    pass


class NoDevice(EPFail, RuntimeError):
    pass


_COUNTERPARTS: dict[type[Error], type[Error]] = {
    InputError: InvalidArgument,
    ModelError: InvalidGraph,
    UnsupportedError: NotImplemented,
    DeviceError: EPFail,
    CancelledError: Terminated,
    Error: Fail,
}


def translated(error: Error) -> Error:
    """The same error, as ONNX Runtime would raise it."""
    counterpart = _COUNTERPARTS.get(type(error))
    return counterpart(*error.args) if counterpart else error
