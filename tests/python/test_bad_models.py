"""Mistaken, malformed and hostile model files each get an error that names the cause."""

import itertools
import os
import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import DEVICES, assert_close, ints, load, make_model, noise, one_node, parse

import offramp

X = noise(2, 3)


@pytest.mark.parametrize(
    ("contents", "named"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><html></html>", "web page"),
        (b"PK\x03\x04" + bytes(30), "PyTorch"),
        (pickle.dumps({"weights": [1]}, protocol=2), "PyTorch"),
        (b"\x1c\0\0\0TFL3" + bytes(30), "TFLite"),
        (b'{"error": "not found"}', "JSON"),
    ],
)
def test_other_formats_are_named(contents, named):
    with pytest.raises(offramp.ModelError, match=named):
        offramp.load(contents)


def test_every_truncation_is_refused():
    whole = parse("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    data = whole.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(offramp.ModelError):
            offramp.load(data[:length])


def test_all_unsupported_nodes_are_listed():
    model = parse("""g (bool c, float x) => (float y) {
        h = Frobnicate(x)
        y = If(c) <then_branch = a () => (float p) { p = acme.Twiddle(h) },
                   else_branch = b () => (float q) { q = Neg(h) }>
    }""")
    model.opset_import.append(helper.make_opsetid("acme", 3))
    with pytest.raises(offramp.UnsupportedError) as caught:
        load(model)
    assert "'h' (Frobnicate), of ai.onnx opset 18" in str(caught.value)
    assert "'p' (Twiddle), of acme opset 3" in str(caught.value)


def test_a_newer_opset_is_named():
    with pytest.raises(offramp.UnsupportedError, match=r"opset 99.*newer"):
        load(one_node("Relu", [X], opset=99)[0])


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("y = Add(x, h)  h = Neg(y)", "cycle"),
        ("y = Neg(nowhere)", "'nowhere'"),
        ("y = Neg(x)  y = Abs(x)", "twice"),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Transpose <perm = [0, 0]> (x)", "twice"),
        ("y = Softmax <axis = 7> (x)", "axis 7"),
        ('y = Softmax <axis = "last"> (x)', "an integer"),
        ("y = Cast <to = 999> (x)", "element type"),
        ("s = Constant <value_ints = [-1, -1]> ()  y = Reshape(x, s)", "Reshape"),
        ("s = Constant <value_ints = [4, 4]> ()  y = Reshape(x, s)", "number of elements"),
        (
            "s = Constant <value_ints = [4294967296, 4294967296]> ()  y = ConstantOfShape(s)",
            "overflow",
        ),
    ],
)
def test_malformed_graphs(body, named):
    with pytest.raises(offramp.ModelError, match=named):
        load(parse(f"g (float[2, 3] x) => (float[] y) {{ {body} }}"))


def holding(tensor):
    model = make_model([helper.make_node("Neg", ["w"], ["y"])], [], ["y"])
    model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize(
    "fields",
    [
        {"dims": [4], "raw_data": bytes(8)},
        {"dims": [4], "float_data": [1]},
        {"dims": [-4]},
        {"dims": [2**40]},
        {"dims": [2**62, 4], "raw_data": bytes(8)},
    ],
    ids=str,
)
def test_tensors_must_match_their_data(fields):
    with pytest.raises(offramp.ModelError, match="tensor 'w'"):
        load(holding(TensorProto(name="w", data_type=TensorProto.FLOAT, **fields)))


def save_external(folder, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=X.shape, data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(holding(tensor).SerializeToString())
    return folder / "model.onnx"


def test_external_data_stays_in_the_folder(tmp_path):
    X.tofile(tmp_path / "outside")
    for location in [tmp_path / "outside", "../outside", "a/../../outside"]:
        with pytest.raises(offramp.ModelError, match="must lie in the model's folder"):
            offramp.load(save_external(tmp_path / "model", location=location))


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        ({"location": "gone"}, "'gone'.*missing"),
        ({"location": "data", "offset": 4}, "only 24 bytes"),
        ({"location": "data", "offset": -4}, "byte count"),
        ({"location": "data", "length": 8}, "needs 24 bytes"),
        ({"location": "."}, "folder"),
    ],
)
def test_bad_external_data(tmp_path, entries, named):
    X.tofile(tmp_path / "data")
    with pytest.raises(offramp.ModelError, match=named):
        offramp.load(save_external(tmp_path, **entries))


def test_external_data_through_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "modèle 1"
    save_external(blobs, location="model.data").rename(blobs / "aa")
    X.tofile(blobs / "bb")
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/aa")
    (snapshot / "model.data").symlink_to("../blobs/bb")
    assert_close(offramp.load(snapshot / "model.onnx").run({})["y"], -X)


@pytest.mark.parametrize(
    ("link", "target", "location"),
    [
        ("data", "../model-2/secret", "data"),
        ("folder", "../model-2", "folder/secret"),
        ("up", "..", "up/model-2/secret"),
    ],
)
@pytest.mark.parametrize("through_a_link", [False, True])
def test_links_may_not_lead_out_of_the_folder(tmp_path, link, target, location, through_a_link):
    path = save_external(tmp_path / "model", location=location)
    (tmp_path / "model-2").mkdir()
    X.tofile(tmp_path / "model-2/secret")
    (path.parent / link).symlink_to(target)
    if through_a_link:
        (tmp_path / "snapshot").mkdir()
        (tmp_path / "snapshot/model.onnx").symlink_to(path)
        path = tmp_path / "snapshot/model.onnx"
    with pytest.raises(offramp.ModelError, match=f"'{location}'.*leads out of the model's folder"):
        offramp.load(path)


def test_links_within_the_folder_are_followed(tmp_path, monkeypatch):
    folder = save_external(tmp_path / "model", location="inner/data").parent
    X.tofile(folder / "real")
    (folder / "inner").symlink_to(".")
    (folder / "data").symlink_to(folder / "real")
    (tmp_path / "alias").symlink_to(folder)
    (tmp_path / "link.onnx").symlink_to(folder / "model.onnx")
    monkeypatch.chdir(folder)
    for path in ["model.onnx", tmp_path / "alias/model.onnx", tmp_path / "link.onnx"]:
        assert_close(offramp.load(path).run({})["y"], -X)


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in [tmp_path / "pipe", save_external(tmp_path, location="pipe")]:
        with pytest.raises(offramp.ModelError, match="expected a regular file, found a pipe"):
            offramp.load(path)


def nested_ifs(depth):
    node = helper.make_node("Neg", ["x"], ["y"])
    for _ in range(depth):
        result = [helper.make_empty_tensor_value_info("y")]
        other = helper.make_graph([helper.make_node("Abs", ["x"], ["y"])], "else", [], result)
        inner = helper.make_graph([node], "then", [], result)
        node = helper.make_node("If", ["c"], ["y"], then_branch=inner, else_branch=other)
    return make_model([node], [], ["y"], {"x": X, "c": np.array(True)})


def test_nesting_has_an_adjustable_limit():
    with pytest.raises(offramp.ModelError, match="max_nesting"):
        load(nested_ifs(9), limits=offramp.Limits(max_nesting=8))
    assert_close(load(nested_ifs(9), limits=offramp.Limits(max_nesting=9)).run({})["y"], -X)


def calling(bodies):
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    functions = "".join(f"{header} F{i} (a) => (b) {{ {body} }}" for i, body in enumerate(bodies))
    main = "g (float x) => (float y) { y = own.F0(x) }"
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["own": 1]> {main} {functions}')


def test_recursive_functions():
    with pytest.raises(offramp.ModelError, match="calls itself"):
        load(calling(["b = own.F1(a)", "b = own.F0(a)"]))


def test_functions_that_expand_exponentially():
    doubling = [f"h = own.F{i}(a)  b = own.F{i}(h)" for i in range(1, 50)]
    with pytest.raises(offramp.ModelError, match="max_allocation"):
        load(calling([*doubling, "b = Neg(a)"]))


BAD_DATA = [
    ("Gather", X, ints(1), ints(2), "out of range"),
    ("GatherElements", X, np.int64([[0, 1]]), np.int64([[0, -3]]), "out of range"),
    ("GatherND", X, ints(1, 2), ints(1, 3), "out of range"),
    ("Div", ints(4), ints(2), ints(0), "by zero"),
    ("Mod", ints(4), ints(3), ints(0), "by zero"),
    ("Reshape", X, ints(3, 2), ints(3, 3), "Reshape"),
    ("Expand", X[:1, :1], ints(2, 2), ints(2**20, 2**20), "max_allocation"),
]


@pytest.mark.parametrize(("device", "case"), list(itertools.product(DEVICES, BAD_DATA)))
def test_bad_data_leaves_the_model_usable(device, case):
    op, x, good, bad, named = case
    model = load(one_node(op, [x, good], fed=2)[0], device)
    before = model.run({"x0": x, "x1": good})["y0"]
    with pytest.raises(offramp.Error, match=named):
        model.run({"x0": x, "x1": bad})
    assert_close(model.run({"x0": x, "x1": good})["y0"], before)


def test_a_huge_pooling_window_costs_no_more_than_its_data():
    half = 2**30 - 1
    window = {"kernel_shape": [2 * half + 1], "pads": [half, half]}
    model, _ = one_node("AveragePool", [X[None]], fed=0, **window)
    expected = X.mean(1, keepdims=True).repeat(3, axis=1)[None]
    assert_close(load(model, "reference").run({})["y0"], expected)
