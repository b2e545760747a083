from dataclasses import dataclass

from offramp import _core


@dataclass(frozen=True)
class DeviceInfo:
    """A back end. `reason` says what is missing, and is empty if it is available."""

    @dataclass(frozen=True)
    class Unit:
        """One piece of hardware; `name` is what to pass as a device, such as "cuda:1"."""

        name: str
        description: str

    name: str
    available: bool
    reason: str
    units: list[Unit]


def devices() -> list[DeviceInfo]:
    """Every back end, available or not."""
    return [
        DeviceInfo(name, available, reason, [DeviceInfo.Unit(*unit) for unit in units])
        for name, available, reason, units in _core.devices()
    ]
