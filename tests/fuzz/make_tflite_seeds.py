"""Writes seeds for tflite_fuzzer from the tests' models: python make_tflite_seeds.py FOLDER"""

import copy
import hashlib
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1] / "python"
LARGEST_SEED = 4096


def main():
    sys.path.insert(0, str(TESTS))
    import tflite_models

    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    assemble = tflite_models.assemble

    def with_constant_inputs(net):
        net = copy.deepcopy(net)
        for index in net.graph.inputs:
            net.contents[index] = net.feeds[net.graph.tensors[index].name].tobytes()
        net.graph.inputs = []
        return net

    def save_and_assemble(first, *others):
        for net in (first, with_constant_inputs(first)):
            data = tflite_models.to_bytes(assemble(net, *others))
            if len(data) <= LARGEST_SEED:
                (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
        return assemble(first, *others)

    tflite_models.assemble = save_and_assemble
    pytest.main(
        ["-q", *(str(TESTS / f"test_tflite_{it}.py") for it in ("ops", "properties", "files"))]
    )


if __name__ == "__main__":
    main()
