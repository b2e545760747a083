"""The reports as dataclasses. Print one to read it."""

import dataclasses
import json
import math
import typing
from dataclasses import dataclass, field
from typing import Any, TypeVar

from offramp._values import ValueInfo, decode, info_from_json

T = TypeVar("T")


@dataclass(frozen=True)
class NodeName:
    """A node of the model file. One without a name is called after its first output."""

    name: str
    op: str


@dataclass(frozen=True, repr=False)
class _Report:
    _core: Any = field(compare=False)

    def __repr__(self) -> str:
        return str(self._core.text()).rstrip("\n")

    def to_json(self) -> str:
        """As the command of the same purpose prints it with --json."""
        return str(self._core.json())


@dataclass(frozen=True, repr=False)
class Explanation(_Report):
    """What runs where, and why.

    A `scope` is empty in the main graph, and otherwise names a nested one. `unplaced` lists the
    scopes that cannot be placed until a run has shown the ranks of their inputs. While shapes are
    open and no run has shown them, `fusions` has only what the passes fused. `on_host` has the
    nodes of control flow, which the host drives.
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

    @dataclass(frozen=True)
    class Fusion:
        """Nodes that run as one kernel."""

        device: str
        scope: str
        kernel: str
        nodes: list[NodeName]

    @dataclass(frozen=True)
    class Node:
        """A node of the main graph as the file has it. `inputs` leaves out initializers.

        `types` has each output's, such as "float32[batch, 64]", or "" if only a run reveals it.
        """

        node: NodeName
        inputs: list[str]
        outputs: list[str]
        types: list[str]

    devices: list[Device]
    partitions: list[Partition]
    transfers: list[Transfer]
    refusals: list[Refusal]
    unplaced: list[str]
    fusions: list[Fusion]
    graph: list[Node]
    on_host: list[NodeName]

    def to_dot(self) -> str:
        """The graph for Graphviz, coloured by device."""
        return str(self._core.dot())

    def to_html(self, profile: "Profile | None" = None) -> str:
        """One self-contained, searchable page with the graph, coloured by device or by time."""
        return str(self._core.html_with(profile._core) if profile else self._core.html())


@dataclass(frozen=True)
class StepTime:
    """One launch, library call, transfer or evaluated node of a profiled run.

    `flops` is the arithmetic that the nodes ask for, and `bytes` what the step must read and write
    at the least.
    """

    device: str
    kernel: str
    nodes: list[NodeName]
    seconds: float
    flops: float
    bytes: float


@dataclass(frozen=True, repr=False)
class Profile(_Report):
    """The steps with their median times, and the median of ordinary runs made between them."""

    steps: list[StepTime]
    run_seconds: float

    def to_table(self) -> str:
        """Every step in order. Printing the profile gives a summary."""
        return str(self._core.table())

    def to_trace(self) -> str:
        """JSON that Perfetto opens."""
        return str(self._core.trace())


@dataclass(frozen=True, repr=False)
class Inspection(_Report):
    """The model as its file has it. A figure is None if it depends on an open size or on the data.

    `peak_activation_bytes` is the most that is alive at once if the nodes run one by one, unfused.
    """

    @dataclass(frozen=True)
    class Node:
        """`weight_bytes` counts the weights that no earlier node reads."""

        node: NodeName
        outputs: list[ValueInfo]
        flops: float | None
        weight_bytes: int

    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    nodes: list[Node]
    op_counts: dict[str, int]
    flops: float | None
    weight_bytes: int
    peak_activation_bytes: float | None


@dataclass(frozen=True)
class _Comparison:
    """A value, set against the reference's.

    `error` is the largest difference, as a share of the reference's largest magnitude. It is
    infinite if the two differ in shape, in an integer or a string, or in where they are finite.
    """

    value: str
    error: float
    non_finite: bool


@dataclass(frozen=True, repr=False)
class Verification(_Report):
    """`fault` is None if it passed, or if no node makes the output that differs."""

    Comparison = _Comparison

    @dataclass(frozen=True)
    class Fault:
        """The first node whose result differs.

        `reproducer` is an ONNX model of that node and as few before it as show the fault. It is
        empty if the fault shows only in the whole model.
        """

        node: NodeName
        device: str
        result: _Comparison
        reproducer: bytes = field(repr=False)
        reproducer_inputs: dict[str, Any] = field(repr=False, compare=False)

    passed: bool
    tolerance: float
    outputs: list[_Comparison]
    fault: Fault | None


def to_report(kind: type[T], core: Any, data: dict[str, Any] | None = None) -> T:
    report: T = _build(kind, {"_core": core, **(data or json.loads(core.json()))})
    return report


def to_profile(core: Any) -> Profile:
    data = json.loads(core.json())
    steps = [{**step, "seconds": step["ms"] / 1e3} for step in data["steps"]]
    return to_report(Profile, core, {"steps": steps, "run_seconds": data["run_ms"] / 1e3})


def to_verification(core: Any) -> Verification:
    data = json.loads(core.json())
    if data["fault"]:
        model, inputs = core.reproducer()
        data["fault"]["reproducer"] = model
        data["fault"]["reproducer_inputs"] = {name: decode(it) for name, it in inputs.items()}
    return to_report(Verification, core, data)


def _build(kind: Any, data: Any) -> Any:
    if data is None:
        # JSON has no infinity.
        return math.inf if kind is float else None
    if kind is ValueInfo:
        return info_from_json(data)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(*(_build(part.type, data[part.name]) for part in dataclasses.fields(kind)))
    if typing.get_origin(kind) is list:
        return [_build(typing.get_args(kind)[0], item) for item in data]
    if type(None) in typing.get_args(kind):
        return _build(typing.get_args(kind)[0], data)
    return data
