from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class NodeName:
    """A node of the model file. One without a name is called after its first output."""

    name: str
    op: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """What runs where, and why; print it to read it.

    A `scope` is empty in the main graph, and otherwise names a nested one. `unplaced` lists the
    scopes that cannot be placed until a run has shown the ranks of their inputs.
    """

    @dataclass(frozen=True)
    class Device:
        name: str
        description: str

    @dataclass(frozen=True)
    class Partition:
        """Nodes that one device runs as a unit.

        `reference` says that the plain evaluators run it rather than tuned kernels, and `fallback`
        that it is on the CPU only because the named devices declined it.
        """

        device: str
        scope: str
        nodes: list[NodeName]
        reference: bool
        fallback: bool

    @dataclass(frozen=True)
    class Transfer:
        """A copy between "host" and a device. `bytes` is None while the shape is open."""

        value: str
        scope: str
        type: str
        source: str
        destination: str
        bytes: int | None

    @dataclass(frozen=True)
    class Refusal:
        node: NodeName
        scope: str
        device: str
        reason: str

    devices: list[Device]
    partitions: list[Partition]
    transfers: list[Transfer]
    refusals: list[Refusal]
    unplaced: list[str]
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip("\n")


@dataclass(frozen=True)
class StepTime:
    """One launch, library call, transfer or evaluated node of a profiled run."""

    device: str
    kernel: str
    nodes: list[NodeName]
    seconds: float


def to_explanation(parts: tuple[Any, ...]) -> Explanation:
    devices, partitions, transfers, refusals, unplaced, text = parts
    return Explanation(
        [Explanation.Device(*device) for device in devices],
        [
            Explanation.Partition(device, scope, [NodeName(*node) for node in nodes], *flags)
            for device, scope, nodes, *flags in partitions
        ],
        [Explanation.Transfer(*transfer) for transfer in transfers],
        [Explanation.Refusal(NodeName(*node), *rest) for node, *rest in refusals],
        unplaced,
        text,
    )


def to_step_time(parts: tuple[Any, ...]) -> StepTime:
    device, kernel, nodes, seconds = parts
    return StepTime(device, kernel, [NodeName(*node) for node in nodes], seconds)
