"""Writes seeds for onnx_fuzzer from the installed ONNX test data: python make_seeds.py FOLDER"""

import sys
from pathlib import Path

import onnx

LARGEST_SEED = 4096


def with_constant_inputs(model, data_folder):
    for port, path in zip(model.graph.input, sorted(data_folder.glob("input_*")), strict=False):
        if port.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(path)
            tensor.name = port.name
            model.graph.initializer.append(tensor)
    return model


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for path in Path(onnx.__file__).parent.glob("backend/test/data/*/*/model.onnx"):
        constant = with_constant_inputs(onnx.load(path), path.with_name("test_data_set_0"))
        for kind, data in {
            "open": path.read_bytes(),
            "constant": constant.SerializeToString(),
        }.items():
            if len(data) <= LARGEST_SEED:
                (folder / f"{path.parent.name}_{kind}").write_bytes(data)


if __name__ == "__main__":
    main()
