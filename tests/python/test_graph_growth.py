"""Very long and very wide graphs: the stack does not grow with them, and the work only linearly."""

import resource
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from instruction_count import PROGRAM, count_instructions
from onnx import helper
from onnx_models import assert_close, ints, load, make_model, parse, port

import offramp

node = helper.make_node
ONE = np.ones(1, np.float32)
CONSTANTS = {
    "one": ONE,
    "first": ints(0),
    "second": ints(1),
    "last": ints(-1),
    "end": ints(2**63 - 1),
    "around": ints(1, 1),
    "start": np.array(0),
}


@dataclass
class Case:
    nodes: list
    feeds: dict
    expected: dict
    open_sizes: bool = False

    def save(self, folder):
        """Returns the program's arguments for a run."""
        ports = [port(name, value, self.open_sizes) for name, value in self.feeds.items()]
        model = make_model(self.nodes, ports, list(self.expected), CONSTANTS)
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        np.savez(folder / "in.npz", **self.feeds)
        files = [folder / "m.onnx", "--inputs", folder / "in.npz", "-o", folder / "out.npz"]
        return ["run", *files, "--device", "cpu", "--threads", "1"]

    def check(self, folder):
        with np.load(folder / "out.npz") as found:
            for name in list(self.expected)[:: max(len(self.expected) // 10, 1)]:
                assert_close(found[name], self.expected[name])


def ramp(n):
    return np.arange(n, dtype=np.float32)


def names(stem, n):
    return [f"{stem}{i}" for i in range(n)]


def chain(n, link, x, y, open_sizes=True):
    """`link(i, before, after)` gives the nodes of one link."""
    nodes = [one for i in range(n) for one in link(i, f"x{i}", f"x{i + 1}")]
    return Case(nodes, {"x0": x}, {f"x{n}": y}, open_sizes)


def chained_concats(n):
    def link(i, a, b):
        return [node("Concat", [a, "one"], [b], axis=0)]

    case = chain(n, link, -ONE, np.ones(n + 1, np.float32))
    case.nodes.insert(0, node("Neg", ["x"], ["x0"]))
    case.feeds = {"x": -ONE}
    return case


def chained_slices(n):
    def link(i, a, b):
        return [node("Slice", [a, *(["second", "end"] if i % 2 else ["first", "last"])], [b])]

    return chain(n, link, ramp(n + 3), ramp(n + 3)[n // 2 :][:3])


def chained_pads_and_slices(n):
    def link(i, a, b):
        return [
            node("Slice", [a, "second", "last"], [b]) if i % 2 else node("Pad", [a, "around"], [b])
        ]

    return chain(n, link, ramp(3), ramp(3))


def chained_pools(n):
    def link(i, a, b):
        return [node("MaxPool", [a], [b], kernel_shape=[2], strides=[2], pads=[1, 0], ceil_mode=1)]

    return chain(n, link, ramp(5).reshape(1, 1, 5), np.array([[[0, 4]]], np.float32))


def chained_size_arithmetic(n):
    """No tensor shows the sizes on the way."""

    def link(i, a, b):
        return [node("Max" if i % 2 else "Sub", [a, "second"], [b])]

    case = chain(n, link, None, None)
    case.nodes = [
        node("Shape", ["x"], ["x0"]),
        *case.nodes,
        node("Expand", ["one", f"x{n}"], ["y"]),
    ]
    return Case(case.nodes, {"x": ramp(n // 2 + 2)}, {"y": np.ones(2, np.float32)}, True)


def chained_views(n):
    def link(i, a, b):
        return [node("Flatten", [a], [b], axis=0) if i % 2 else node("Transpose", [a], [b])]

    return chain(n, link, ramp(3).reshape(1, 3), ramp(3).reshape(1, 3), open_sizes=False)


def chained_additions(n):
    return chain(n, lambda i, a, b: [node("Add", [a, "x0"], [b])], ramp(3), ramp(3) * (n + 1))


def chained_sizes_from_data(n):
    def link(i, a, b):
        return [node("Unique", [a], [b])]

    return chain(n, link, ramp(3), ramp(3))


def chained_insertions(n):
    nodes = [node("SequenceEmpty", [], ["s0"])]
    nodes += [node("SequenceInsert", [f"s{i}", "x", "start"], [f"s{i + 1}"]) for i in range(n)]
    nodes.append(node("ConcatFromSequence", [f"s{n}"], ["y"], axis=0))
    return Case(nodes, {"x": ramp(2)}, {"y": np.tile(ramp(2), n)})


def concat_of_open_inputs(n):
    feeds = {name: ONE.repeat(i % 3) * i for i, name in enumerate(names("x", n))}
    y = np.concatenate(list(feeds.values()))
    return Case([node("Concat", list(feeds), ["y"], axis=0)], feeds, {"y": y}, True)


def sum_of_open_inputs(n):
    feeds = {name: ONE.repeat(i % 2 + 1) for i, name in enumerate(names("x", n))}
    return Case([node("Sum", list(feeds), ["y"])], feeds, {"y": ONE.repeat(2) * n}, True)


def split_and_concat(n):
    nodes = [node("Split", ["x"], names("a", n), num_outputs=n)]
    nodes += [node("Neg", [f"a{i}"], [f"b{i}"]) for i in range(n)]
    nodes.append(node("Concat", names("b", n)[::-1], ["y"], axis=0))
    return Case(nodes, {"x": ramp(n)}, {"y": -ramp(n)[::-1]}, True)


def many_values_alive_together(n):
    nodes = [node("Neg", [f"x{i}"], [f"x{i + 1}"]) for i in range(n)]
    nodes += [node("Max", [f"x{n + i}", f"x{n - 1 - i}"], [f"x{n + i + 1}"]) for i in range(n)]
    return Case(nodes, {"x0": ramp(3) - 1}, {f"x{2 * n}": abs(ramp(3) - 1)})


def many_outputs(n):
    nodes = [node("Concat", ["x", f"y{i}"], [f"z{i}"], axis=0) for i in range(n)]
    nodes.append(node("Split", ["x2"], names("y", n), num_outputs=n))
    expected = {f"z{i}": np.array([1, i], np.float32) for i in range(n)}
    return Case(nodes, {"x": ONE, "x2": ramp(n)}, expected)


def elements_of_a_known_sequence(n):
    nodes = [node("SequenceConstruct", ["x"] * n, ["s"])]
    nodes += [node("SequenceAt", ["s", "start"], [name]) for name in names("a", n)]
    nodes.append(node("Concat", names("a", n), ["y"], axis=0))
    return Case(nodes, {"x": ramp(2)}, {"y": np.tile(ramp(2), n)})


def sequence_in_loops(n):
    """One loop appends to it, and another reads and erases at both ends."""
    model = parse("""g (int64 n, int64 half, float[1] x) => (float[] y) {
        empty = SequenceEmpty()
        full = Loop(n, "", empty) <body = a (int64 i, bool c, seq(float[]) s)
                                           => (bool d, seq(float[]) t) {
            d = Identity(c)
            number = Cast <to = 1> (i)
            element = Mul(x, number)
            t = SequenceInsert(s, element)
        }>
        rest, y = Loop(half, "", full) <body = b (int64 j, bool e, seq(float[]) u)
                                                 => (bool f, seq(float[]) w, float[1] z) {
            f = Identity(e)
            z = SequenceAt(u, start)
            v = SequenceErase(u, start)
            w = SequenceErase(v)
        }>
    }""")
    feeds = {"n": np.array(4 * n), "half": np.array(2 * n), "x": ONE}
    return Case(list(model.graph.node), feeds, {"y": ramp(2 * n).reshape(-1, 1)})


CHAINS = [
    chained_concats,
    chained_slices,
    chained_pads_and_slices,
    chained_pools,
    chained_size_arithmetic,
    chained_views,
    chained_additions,
    chained_sizes_from_data,
    chained_insertions,
]
WIDE = [
    concat_of_open_inputs,
    sum_of_open_inputs,
    split_and_concat,
    many_values_alive_together,
    many_outputs,
    elements_of_a_known_sequence,
    sequence_in_loops,
]


def on_a_small_stack(*arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

    subprocess.run([PROGRAM, *arguments], stdout=subprocess.DEVNULL, preexec_fn=limit, check=True)


@pytest.mark.parametrize("make", CHAINS)
def test_a_long_chain_fits_a_small_stack(make, tmp_path):
    case = make(6_000)
    run = case.save(tmp_path)
    on_a_small_stack(*run)
    case.check(tmp_path)
    on_a_small_stack("optimize", tmp_path / "m.onnx", "-o", tmp_path / "written.onnx")


def test_a_chain_of_ranks_that_depend_on_data_fits_a_small_stack(tmp_path):
    def link(i, a, b):
        return [
            node("Unique", [a], [f"u{i}"]),
            node("Squeeze", [f"u{i}"], [f"s{i}"]),
            node("Add", [f"s{i}", "one"], [b]),
        ]

    case = chain(500, link, ramp(3), ramp(3) + 500)
    case.expected |= {f"x{i}": ramp(3) + i for i in (2, 499, 1, 250)}
    on_a_small_stack(*case.save(tmp_path))
    case.check(tmp_path)


@pytest.fixture(scope="module")
def instructions_to_start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    return count_instructions(chained_additions(1).save(folder), folder)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="counting instructions needs Valgrind")
@pytest.mark.parametrize("make", CHAINS + WIDE)
def test_the_work_of_loading_and_running_grows_linearly(make, tmp_path, instructions_to_start):
    counts = []
    for size in (400, 1_600):
        case = make(size)
        counts.append(count_instructions(case.save(tmp_path), tmp_path) - instructions_to_start)
        case.check(tmp_path)
    print(f"{make.__name__}: {counts[0]:,} and {counts[1]:,}")
    assert counts[1] < 4.6 * counts[0]


def test_earlier_versions_of_a_sequence_stay_as_they_were():
    model = parse("""g (seq(float[]) s, float[1] p, float[1] q, int64 zero)
                       => (seq(float[]) a, seq(float[]) b, seq(float[]) c, seq(float[]) d,
                           seq(float[]) e, seq(float[]) f, seq(float[]) g) {
        a = SequenceInsert(s, p)
        b = SequenceInsert(a, p)
        c = SequenceInsert(a, q)
        d = SequenceInsert(b, q, zero)
        e = SequenceInsert(b, p, zero)
        shorter = SequenceErase(d)
        f = SequenceInsert(shorter, q)
        g = SequenceErase(f, zero)
    }""")
    feeds = {"s": [ONE * 5, ONE * 6], "p": ONE, "q": ONE * 2, "zero": np.array(0)}
    found = {name: "".join(f"{x[0]:.0f}" for x in s) for name, s in load(model).run(feeds).items()}
    expected = ["561", "5611", "5612", "25611", "15611", "25612", "5612"]
    assert found == dict(zip("abcdefg", expected, strict=True))


def test_sequences_do_not_nest():
    nodes = [node("SequenceConstruct", [f"x{i}"], [f"x{i + 1}"]) for i in range(2)]
    model = make_model(nodes, [port("x0", ONE)], ["x2"])
    with pytest.raises(offramp.InputError, match="found a sequence"):
        load(model).run({"x0": ONE})
