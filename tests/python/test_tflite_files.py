"""TFLite files as a whole: ports, signatures, state, control flow, the tools, and bad files."""

import ctypes
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from flatbuffers import flexbuffers
from small_models import needs_test_device
from tflite_models import (
    Fed,
    Net,
    Quantized,
    Variable,
    add_buffer,
    assemble,
    assert_agrees,
    check,
    conv_net,
    integers,
    ints,
    litert,
    noise,
    one_op,
    options,
    run_litert,
    schema,
    serialize,
    to_bytes,
)

import offramp

ROOT = Path(__file__).parents[2]


def load(model, **settings):
    return offramp.load(model, ["cpu"], threads=1, **settings)


def saved(folder, contents, name="model.tflite"):
    (folder / name).write_bytes(contents)
    return folder / name


def test_the_documented_ops_are_those_of_the_code():
    sources = (ROOT / "src/formats/tflite/ops").glob("*.cpp")
    tables = re.findall(
        r"OpEntry \w+\[\] = \{(.*?)\n\};", "".join(map(Path.read_text, sources)), re.S
    )
    supported = set(re.findall(r'\{"(\w+)"', "".join(tables)))
    page = (ROOT / "docs/tflite.md").read_text()
    rows = re.findall(r"^\|.*\|(.*)\|$", page.partition("## Ops")[2].partition("\n## ")[0], re.M)
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == supported
    builtins = {name for name in vars(schema.BuiltinOperator) if name.isupper()}
    assert supported - builtins == {"Convolution2DTransposeBias", "TFLite_Detection_PostProcess"}
    assert f"{len(supported & builtins)} builtin ops" in page


def test_ports_keep_their_names_types_and_scales(tmp_path):
    model = load(saved(tmp_path, serialize(conv_net(np.int8)), "any.name"))
    (x,), (y,) = model.inputs, model.outputs
    assert (x.name, x.dtype, x.shape) == ("image", np.int8, ("batch", 12, 12, 3))
    assert (y.name, y.dtype, y.shape) == ("logits", np.int8, ("batch", 5))
    assert (x.quantization.scale, x.quantization.zero_point) == (np.float32(0.02), -3)
    assert (y.quantization.scale, y.quantization.zero_point) == (np.float32(0.05), -3)


def test_any_size_can_be_changed_as_in_litert():
    contents = serialize(one_op("NEG", [noise(1, 3)]))
    assert load(contents, shapes={"t0": (4, 2)}).outputs[0].shape == (4, 2)
    with pytest.raises(offramp.InputError, match=r"expected float32\[1, 3\]"):
        load(contents, shapes={"t0": (4,)})


def test_open_batches_may_differ():
    net = one_op("CONCATENATION", [Fed(noise(2, 3)), Fed(noise(5, 3))], open_sizes=True)
    check(net)


def test_names_that_are_missing_or_repeated_become_unique():
    net = Net()
    first = net.op("NEG", [net.input(noise(2), "x")], net.tensor(name="x"))
    second = net.op("ABS", [first], net.tensor(name=""))
    model = load(serialize(net.give(first, second)))
    assert [port.name for port in model.inputs + model.outputs] == ["x", "x_1", "tensor_2"]


def with_signatures():
    model = assemble(one_op("NEG", [noise(3)]), one_op("SUB", [Fed(noise(3)), Fed(noise(3))]))
    model.signatureDefs = []
    for index, (key, inputs, output) in enumerate(
        [("negate", {"x": 0}, 1), ("subtract", {"b": 1, "a": 0}, 2)]
    ):
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, index
        signature.inputs = [schema.TensorMapT(*port) for port in inputs.items()]
        signature.outputs = [schema.TensorMapT("result", output)]
        model.signatureDefs.append(signature)
    return to_bytes(model)


def test_a_signature_chooses_the_subgraph_and_names_its_ports():
    contents, feeds = with_signatures(), {"a": noise(3), "b": noise(3, seed=1)}
    assert [port.name for port in load(contents).inputs] == ["t0"]
    assert load(contents).metadata["signatures"] == "negate, subtract"
    expected = litert(contents).get_signature_runner("subtract")(**feeds)
    assert_agrees(load(contents, options={"tflite.signature": "subtract"}).run(feeds), expected)
    with pytest.raises(offramp.InputError, match=r"no signature 'add'.*negate, subtract"):
        load(contents, options={"tflite.signature": "add"})


def test_text_metadata_is_kept_and_a_trailing_archive_is_passed_over():
    model = assemble(one_op("NEG", [noise(3)]))
    model.description = "by hand"
    entries = {
        "min_runtime_version": b"1.5.0\0\0\0",
        "binary": b"\1\2",
        "TFLITE_METADATA": b"\xff" * 9,
    }
    model.metadata = [schema.MetadataT(name, add_buffer(model, it)) for name, it in entries.items()]
    loaded = load(to_bytes(model) + b"PK\3\4 labels")
    assert loaded.metadata == {"description": "by hand", "min_runtime_version": "1.5.0"}


def test_weights_may_lie_past_2_gb(tmp_path):
    weights, offset = noise(2000), 5 << 30
    net = one_op("ADD", [noise(2000, seed=1), weights])
    model = assemble(net)
    model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = (
        None,
        offset,
        weights.nbytes,
    )
    path = saved(tmp_path, to_bytes(model))
    with pytest.raises(offramp.ModelError, match="truncated"):
        load(path)
    with path.open("r+b") as file:
        file.seek(offset)  # What lies before is a hole, which takes no room.
        file.write(weights.tobytes())
    assert_agrees(load(path).run(net.feeds), {"t2": net.feeds["t0"] + weights})


def test_weights_can_be_read_and_replaced():
    net = one_op("MUL", [noise(3), noise(3, seed=1)])
    model = load(serialize(net))
    np.testing.assert_array_equal(model.weight("t1"), noise(3, seed=1))
    model.set_weights({"t1": np.full(3, 2, np.float32)})
    assert_agrees(model.run(net.feeds), {"t2": 2 * noise(3)})


def level(size=0, segments=None, indices=None):
    made = schema.DimensionMetadataT(denseSize=size)
    if segments:
        made.format = schema.DimensionType.SPARSE_CSR
        made.arraySegmentsType = schema.SparseIndexVector.Uint8Vector
        made.arrayIndicesType = schema.SparseIndexVector.Uint16Vector
        made.arraySegments, made.arrayIndices = (
            schema.Uint8VectorT(segments),
            schema.Uint16VectorT(indices),
        )
    return made


def sparse_net(order, blocked, levels, count):
    net = Net()
    weights = net.constant(noise(count))
    net.graph.tensors[weights].shape = [4, 6]
    net.graph.tensors[weights].sparsity = schema.SparsityParametersT(order, blocked, levels)
    return net.give(net.op("ADD", [Fed(noise(4, 6)), net.op("DENSIFY", [weights])]))


@pytest.mark.parametrize(
    "layout",
    [
        ([0, 1], [], [level(4), level(0, [0, 2, 2, 3, 4], [1, 5, 0, 3])], 4),
        ([1, 0], [], [level(0, [0, 2], [1, 4]), level(4)], 8),
        ([0, 1, 2, 3], [0, 1], [level(2), level(0, [0, 1, 3], [1, 0, 1]), level(2), level(3)], 18),
    ],
)
def test_sparse_weights(layout):
    check(sparse_net(*layout))


def test_a_sparse_index_out_of_range_is_refused():
    net = sparse_net([0, 1], [], [level(4), level(0, [0, 1, 1, 1, 1], [6])], 1)
    with pytest.raises(offramp.ModelError, match=r"tensor 0 .* index 6 is out of range"):
        load(serialize(net))


def subgraph(*arguments):
    net = Net()
    return net, [net.input(np.asarray(it)) for it in arguments]


def applying(name):
    net, (x,) = subgraph(noise(3))
    return net.give(net.op(name, [x], net.tensor(shape=[3])))


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition):
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    main = one_op("IF", [Fed(np.array([condition])), Fed(noise(3))], settings=table)
    check(main, applying("NEG"), applying("EXP"))


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
def test_case(index):
    table = options("StablehloCase", branchSubgraphIndices=[1, 2, 3])
    main = one_op("STABLEHLO_CASE", [Fed(np.int32(index)), Fed(noise(3))], settings=table)
    check(main, *map(applying, ["NEG", "EXP", "ABS"]))


def test_composite():
    table = options("StableHLOComposite", name="own.exp", decompositionSubgraphIndex=1)
    table.compositeAttributes = list(flexbuffers.Dumps({}))
    check(one_op("STABLEHLO_COMPOSITE", [noise(3)], settings=table), applying("EXP"))


def counting_loop(trips, step, *carried):
    """`step(net, values)` gives the next values. The loop's own net is returned unfinished."""
    test, (count, *_) = subgraph(np.int32(0), *carried)
    test.give(test.op("LESS", [count, np.int32(trips)], "bool"))
    body, (count, *values) = subgraph(np.int32(0), *carried)
    body.give(body.op("ADD", [count, np.int32(1)], "int32"), *step(body, values))
    return options("While", condSubgraphIndex=1, bodySubgraphIndex=2), test, body


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_while_with_a_value_that_grows_and_one_that_stays(trips):
    def step(net, values):
        rows, weights = values
        return net.op("CONCATENATION", [net.op("MUL", [rows, weights]), weights]), weights

    table, test, body = counting_loop(trips, step, noise(1, 3), noise(1, 3))
    operands = [np.int32(0), Fed(noise(1, 3)), noise(1, 3, seed=1)]
    check(one_op("WHILE", operands, ["int32", "float32", "float32"], table), test, body)


def handle(net):
    return net.op("VAR_HANDLE", [], "resource", options("VarHandle", sharedName="total"))


def add_to_total(net, x):
    total = net.op("READ_VARIABLE", [handle(net)], net.tensor(shape=[3]))
    net.op("ASSIGN_VARIABLE", [handle(net), net.op("ADD", [total, x], net.tensor(shape=[3]))], [])
    return [x]


def accumulator():
    """Each run adds its input twice to a variable, in a loop, and gives the variable."""
    start = Net()
    start.op("ASSIGN_VARIABLE", [handle(start), noise(3, seed=1)], [])
    table, test, body = counting_loop(2, lambda net, values: add_to_total(net, *values), noise(3))
    main = Net()
    main.op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=3))
    main.op("WHILE", [np.int32(0), main.input(noise(3), "x")], ["int32", "float32"], table)
    main.give(main.op("READ_VARIABLE", [handle(main)], main.tensor(shape=[3], name="y")))
    return serialize(main, test, body, start)


def later_runs(contents, feeds, count):
    interpreter = litert(contents)
    results = [run_litert(interpreter, feeds)]
    for _ in range(count - 1):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *feeds.values())
        interpreter.invoke()
        results.append(
            {
                it["name"]: interpreter.get_tensor(it["index"])
                for it in interpreter.get_output_details()
            }
        )
    return results


def test_a_session_keeps_variables_and_a_plain_run_starts_afresh():
    contents, feeds = accumulator(), {"x": noise(3)}
    expected = later_runs(contents, feeds, 3)
    model = load(contents)
    session = model.session()
    for wanted in expected:
        assert_agrees(session.run(feeds), wanted)
        assert_agrees(model.run(feeds), expected[0])
    assert_agrees(model.run(feeds | {"past_total": model.run(feeds)["present_total"]}), expected[1])
    session.reset()
    assert_agrees(session.run(feeds), expected[0])


def streaming_layer(name):
    """Returns its operands after the input, its options, and how many states it has."""
    state = Variable(np.zeros((1, 4), np.float32))
    if name == "SVDF":
        memory = Variable(np.zeros((1, 4 * 3), np.float32))
        return [noise(4, 5), noise(4, 3), noise(2), memory], options(
            "SVDF", rank=2, fusedActivationFunction=1
        )
    weights = [noise(4, width, seed=i) for width in (5, 4) for i in range(4)]
    biases = [noise(4, seed=i) for i in range(4)]
    table = options("LSTM", fusedActivationFunction=4)
    return [*weights, None, None, None, *biases, None, None, state, state], table


@pytest.mark.parametrize("name", ["LSTM", "SVDF"])
def test_a_session_can_keep_the_state_of_a_recurrent_op(name):
    operands, table = streaming_layer(name)
    net = one_op(name, [noise(1, 5), *operands], settings=table)
    states = [f"present_{it.name}" for it in net.graph.tensors if it.isVariable]
    session = load(serialize(net), outputs=[net.graph.tensors[-1].name, *states]).session()
    for wanted in later_runs(serialize(net), net.feeds, 4):
        assert_agrees(session.run(net.feeds), wanted)


def test_a_table_of_strings():
    def table(net):
        return net.op(
            "HASHTABLE", [], "resource", options("Hashtable", tableId=7, keyDtype=5, valueDtype=4)
        )

    start = Net()
    start.op(
        "HASHTABLE_IMPORT", [table(start), np.array([b"cat", b"dog", b""]), np.array([4, 9, 2])], []
    )
    main = Net()
    main.op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    words = main.op("GATHER", [np.array([b"dog", b"eel", b""]), Fed(ints(0, 1, 2, 0))], "string")
    main.give(main.op("HASHTABLE_FIND", [table(main), words, np.array([-1])], "int64"))
    check(main.give(main.op("HASHTABLE_SIZE", [table(main)], "int64")), start)


def test_all_unsupported_ops_are_listed_and_only_if_needed():
    net = Net()
    x = net.input(noise(2))
    names = ["Swirl", "FlexErf", "SKIP_GRAM", "NEG"]
    contents = serialize(net.give(*(net.op(name, [x]) for name in names)))
    pattern = r"(?s)3 nodes are not.*'t1' \(Swirl\), a custom op.*TensorFlow itself.*SKIP_GRAM"
    with pytest.raises(offramp.UnsupportedError, match=pattern):
        load(contents)
    assert_agrees(load(contents, outputs=["t4"]).run(net.feeds), {"t4": -noise(2)})


@pytest.mark.parametrize("is_map", [False, True])
def test_a_custom_op_gets_its_options(is_map):
    given = {"factor": 2.5, "axes": [1, 2], "mode": "fast"}
    seen = []

    def run(x, **attributes):
        seen.append(attributes)
        return [3 * x]

    net = one_op(
        "Triple", [noise(2)], settings=bytes(flexbuffers.Dumps(given)) if is_map else b"\7\1"
    )
    model = load(
        serialize(net),
        custom_ops=[offramp.CustomOp("Triple", lambda x, **_: [(x.dtype, x.shape)], run)],
    )
    assert_agrees(model.run(net.feeds), {"t1": 3 * noise(2)})
    np.testing.assert_equal(seen, [given if is_map else {"custom_options": np.uint8([7, 1])}])


def test_every_truncation_is_refused():
    whole = serialize(one_op("ADD", [noise(2), noise(2)], settings=options("Add")))
    # What is written first, and so lies last, ends with the padding of a string.
    for length in range(len(whole.rstrip(b"\0"))):
        with pytest.raises(offramp.ModelError):
            load(whole[:length])


def test_no_damaged_byte_gives_anything_but_a_model_or_an_error():
    whole = serialize(conv_net(np.int8))
    random = np.random.default_rng(0)
    refused = 0
    for position in random.choice(len(whole), 1000, replace=False):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << random.integers(8)
        try:
            offramp.inspect(bytes(damaged), limits=offramp.Limits(max_allocation=1 << 24))
        except (offramp.ModelError, offramp.UnsupportedError):
            refused += 1
    assert 100 < refused < 900


def test_a_subgraph_that_runs_itself_is_refused():
    table = options("StableHLOComposite", name="self", decompositionSubgraphIndex=0)
    with pytest.raises(offramp.ModelError, match="cycle"):
        load(serialize(one_op("STABLEHLO_COMPOSITE", [noise(3)], settings=table)))


def test_an_error_names_the_node():
    net = one_op("FULLY_CONNECTED", [noise(2, 5), noise(4, 3)])
    with pytest.raises(offramp.ModelError, match=r"node 't2' \(FULLY_CONNECTED\)"):
        load(serialize(net))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_reports_use_the_files_nodes(dtype):
    net = conv_net(dtype)
    model = check(net, steps=1)
    assert [it.node.op for it in offramp.inspect(serialize(net)).nodes] == net.codes
    layers = [
        it for it in model.profile(net.feeds, 1).steps if it.kernel.startswith(("conv", "matmul"))
    ]
    assert {step.nodes[0].op for step in layers} <= {
        "PAD",
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "FULLY_CONNECTED",
    }
    assert layers[-1].nodes[0].name == "logits"
    assert all(step.kernel.endswith("int8") == (dtype != np.float32) for step in layers)


def test_signed_bytes_are_not_converted_between_layers():
    net = conv_net(np.int8)
    kernels = [it.kernel for it in load(serialize(net)).profile(net.feeds, 1).steps]
    # Once for the input, and once after the mean.
    assert (kernels.count("flip signs"), kernels.count("quantize")) == (1, 1)


@needs_test_device
def test_verify_finds_the_node_and_gives_a_reproducer():
    net = conv_net(np.float32)
    settings = {"devices": "test", "options": {"test.miscompute": "MEAN"}}
    fault = offramp.verify(serialize(net), net.feeds, **settings).fault
    assert fault.node.op == "MEAN"
    assert [it.node.op for it in offramp.inspect(fault.reproducer).nodes].count("Conv") == 0
    settings["options"] = {"test.miscompute": "ReduceMean"}
    assert not offramp.verify(fault.reproducer, fault.reproducer_inputs, **settings).passed


def run_onnx(path, feeds):
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    # Its fused kernels saturate on processors without VNNI.
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, settings)
    return dict(
        zip([it.name for it in session.get_outputs()], session.run(None, feeds), strict=True)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_optimize_converts_to_onnx(dtype, tmp_path):
    net = conv_net(dtype)
    path = saved(tmp_path, serialize(net))
    offramp.optimize(path, tmp_path / "model.onnx")
    expected = run_litert(litert(path.read_bytes()), net.feeds)
    assert_agrees(run_onnx(tmp_path / "model.onnx", net.feeds), expected, steps=1)
    ops = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert (ops.count("Transpose"), ops.count("Pad")) == (1, 0)
    with pytest.raises(offramp.InputError, match="would destroy the model"):
        offramp.optimize(path, path)
    with pytest.raises(offramp.InputError, match="written as ONNX"):
        offramp.optimize(path, tmp_path / "other.tflite")


def test_a_converted_model_takes_its_variables_as_inputs(tmp_path):
    offramp.optimize(accumulator(), tmp_path / "model.onnx")
    feeds = {"x": noise(3), "past_total": noise(3, seed=2)}
    total = feeds["past_total"] + 2 * feeds["x"]
    assert_agrees(run_onnx(tmp_path / "model.onnx", feeds), {"y": total, "present_total": total})


def test_quantize_takes_a_float_model(tmp_path):
    net = conv_net(np.float32)
    samples = [{"image": noise(1, 12, 12, 3, seed=seed)} for seed in range(8)]
    offramp.quantize(saved(tmp_path, serialize(net)), tmp_path / "int8.onnx", samples)
    model = load(tmp_path / "int8.onnx")
    assert (
        sum(
            it.kernel.startswith("conv") and "int8" in it.kernel
            for it in model.profile(net.feeds, 1).steps
        )
        == 3
    )
    assert_agrees(model.run(net.feeds), run_litert(litert(serialize(net)), net.feeds), 0.05)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_preprocessing_feeds_a_channels_last_model(dtype):
    contents, image = serialize(conv_net(dtype)), integers(np.uint8, 1, 12, 12, 3)
    real = (image.astype(np.float32) - np.float32([100, 120, 140])) * np.float32(0.02)
    fed = (
        real if dtype == np.float32 else np.clip(np.round(real / 0.02) - 3, -128, 127).astype(dtype)
    )
    steps = offramp.Preprocessing(mean=[100, 120, 140], scale=0.02)
    found = load(contents, preprocess={"image": steps}).run({"image": image})
    assert_agrees(found, load(contents).run({"image": fed}))


def test_a_quantised_lstm_is_within_a_few_steps():
    """Its gates are computed in floats here, and in 16-bit integers by LiteRT."""
    x, hidden = Quantized(integers(np.int8, 1, 6, 5), 0.01, 2), Quantized("int8", 1 / 128, 0)
    weights = [
        Quantized(integers(np.int8, 4, n, low=-127, seed=i), 0.005)
        for n in (5, 4)
        for i in range(4)
    ]
    biases = [
        Quantized(integers(np.int32, 4, low=-9999, high=9999, seed=i), 0.01 * 0.005)
        for i in range(4)
    ]
    states = [
        Quantized(np.zeros((1, 4), np.int8), 1 / 128),
        Quantized(np.zeros((1, 4), np.int16), 2**-11),
    ]
    operands = [
        x,
        *weights,
        None,
        None,
        None,
        *biases,
        None,
        None,
        *map(Variable, states),
        *[None] * 4,
    ]
    table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4, cellClip=10)
    net = one_op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, hidden, table)
    net.graph.operators[0].intermediates = [net.tensor(it) for it in [*["float32"] * 4, hidden]]
    check(net, steps=2)


def test_the_c_api_loads_one():
    maps = Path("/proc/self/maps")
    data = serialize(conv_net(np.float32))
    inputs = len(load(data).inputs)
    library = ctypes.CDLL(re.search(r"/\S*libofframp\.so\S*", maps.read_text())[0])
    model, count = ctypes.c_void_p(), ctypes.c_size_t()
    size = ctypes.c_size_t(len(data))
    assert library.offramp_load_bytes(data, size, None, ctypes.byref(model)) == 0
    library.offramp_model_inputs(model, ctypes.byref(count))
    library.offramp_model_free(model)
    assert count.value == inputs
