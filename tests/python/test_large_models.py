"""Files beyond protobuf's 2 GB, and graphs with very many nodes."""

import shutil
import time

import numpy as np
import pytest
from instruction_count import count_instructions
from onnx import TensorProto, helper
from onnx_models import assert_close, ints, make_model, noise, port

import offramp


def test_weights_beyond_four_gigabytes(tmp_path):
    rows, width = 1_100_000, 1024
    last_row = noise(1, width)
    # Only the last row is written, so the file takes next to no disk. It is read whole.
    with (tmp_path / "weights").open("wb") as file:
        file.seek((rows - 1) * last_row.nbytes)
        file.write(last_row.tobytes())
    table = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[rows, width], data_location=1)
    table.external_data.add(key="location", value="weights")
    lookup = helper.make_node("Gather", ["w", "i"], ["y"])
    model = make_model([lookup], [port("i", ints(0, 0))], ["y"])
    model.graph.initializer.append(table)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    found = offramp.load(tmp_path / "model.onnx", devices="cpu").run({"i": ints(rows - 1, 0)})["y"]
    assert_close(found, np.concatenate([last_row, 0 * last_row]))


def residual_chain(node_count):
    """Its batch size is open."""
    nodes, constants = [], {}
    for i in range(node_count // 4):
        constants |= {f"w{i}": noise(4, 4, seed=i), f"b{i}": noise(4, seed=i)}
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"p{i}"]),
            helper.make_node("Add", [f"p{i}", f"b{i}"], [f"q{i}"]),
            helper.make_node("Tanh", [f"q{i}"], [f"r{i}"]),
            helper.make_node("Add", [f"r{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    first = helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["batch", 4])
    return make_model(nodes, [first], nodes[-1].output, constants).SerializeToString()


def instructions_to_load(path):
    return count_instructions(["explain", path, "--device", "cpu", "--threads", "1"], path.parent)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="counting instructions needs Valgrind")
def test_the_work_of_loading_grows_linearly(tmp_path):
    # Seconds are only shown: they also tell how much of each graph fits in the processor's caches.
    instructions = {}
    for count in (5_000, 50_000):
        path = tmp_path / f"{count}.onnx"
        path.write_bytes(residual_chain(count))
        instructions[count] = instructions_to_load(path)
        start = time.process_time()
        offramp.load(path, devices="cpu", threads=1)
        print(f"{count} nodes: {instructions[count]:,}, {time.process_time() - start:.2f} s")
    assert 9 < instructions[50_000] / instructions[5_000] < 10.5


def test_a_chain_of_a_hundred_thousand_nodes_loads():
    (output,) = offramp.load(residual_chain(100_000), devices="cpu", threads=1).outputs
    assert (output.name, output.shape) == ("x25000", ("batch", 4))
