class Error(Exception):
    """The base of everything Offramp raises. A model stays usable after any error."""

    __module__ = "offramp"


class ModelError(Error):
    """The model is unreadable or malformed."""

    __module__ = "offramp"


class InputError(Error):
    """The caller's inputs or options do not fit the model."""

    __module__ = "offramp"


class UnsupportedError(Error):
    """The model is valid, but Offramp, or the devices it may use, cannot run it."""

    __module__ = "offramp"


class DeviceError(Error):
    """A device is missing, failed, or ran out of memory."""

    __module__ = "offramp"


class CancelledError(Error):
    """The caller stopped the run."""

    __module__ = "offramp"
