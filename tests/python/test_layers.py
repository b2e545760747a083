"""Dependencies point one way, as docs/architecture.md draws them."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "src"

# What each folder may include besides itself, and so all that those may include.
USES = {
    "support": [],
    "platform": ["support"],
    "tensor": ["platform"],
    "ir": ["tensor"],
    "passes": ["ir"],
    "formats": ["ir"],
    "device": ["ir"],
    "runtime": ["device", "passes"],
    "toolkits/gpu/loop_ir": ["device"],
    "toolkits/gpu/passes": ["passes"],
    "toolkits/gpu/lower": ["toolkits/gpu/loop_ir", "toolkits/gpu/passes"],
    "toolkits/gpu/host": ["toolkits/gpu/lower"],
    "toolkits/gpu/shader": ["toolkits/gpu/host"],
    "toolkits/whole_graph": ["runtime"],
    "toolkits/graph_builder": ["passes"],
    "backends/cpu": ["device", "passes"],
    "backends/cuda": ["toolkits/gpu/host"],
    "backends/halide": ["toolkits/gpu/host"],
    "backends/opencl": ["toolkits/gpu/shader"],
    "backends/vulkan": ["toolkits/gpu/shader"],
    "backends/cann": ["toolkits/whole_graph", "formats"],
    "backends/openvino": ["toolkits/whole_graph", "formats"],
    "backends/hiai": ["toolkits/whole_graph", "toolkits/graph_builder"],
    "backends/timvx": ["toolkits/whole_graph", "toolkits/graph_builder"],
    "backends/webnn": ["toolkits/whole_graph", "toolkits/graph_builder"],
    "api": ["runtime", "formats", "backends/cpu"],
    "tools/io": ["ir"],
    "tools/analysis": ["api"],
    "tools/quantize": ["tools/analysis", "tools/io"],
    "tools/cli": ["tools/quantize"],
}

# Besides the format's own folder: what chooses a format, what writes ONNX, and .pb inputs.
MAY_KNOW_ONNX = (
    "formats/onnx/",
    "formats/open.cpp",
    "api/dump.cpp",
    "api/graph.cpp",
    "backends/cann/",
    "backends/openvino/",
    "tools/analysis/convert.",
    "tools/analysis/optimize.cpp",
    "tools/quantize/",
    "tools/cli/inputs.cpp",
)

SYSTEM_HEADER = re.compile(
    r"#include <(sys/.*|linux/.*|(unistd|fcntl|dlfcn|dirent|glob|link|malloc|poll|pthread|sched"
    r"|signal|spawn|utime)\.h|csignal)>"
)


@pytest.fixture(scope="module")
def files():
    texts = {str(path.relative_to(SOURCES)): path.read_text() for path in SOURCES.rglob("*.[ch]pp")}
    assert len(texts) > 500
    return texts


def layer_of(path):
    fitting = [layer for layer in USES if path.startswith(layer + "/")]
    assert fitting, f"src/{path} is in no layer"
    return fitting[0]


def reach(layer):
    return {layer}.union(*map(reach, USES[layer]))


def test_includes_point_down(files):
    upward = [
        f"{path} includes {header}"
        for path, text in files.items()
        for header in re.findall(r'#include "(.+)"', text)
        if header in files and layer_of(header) not in reach(layer_of(path))
    ]
    assert upward == []


def test_only_the_platform_layer_calls_the_operating_system(files):
    assert {layer_of(path) for path, text in files.items() if SYSTEM_HEADER.search(text)} == {
        "platform"
    }


def test_only_its_readers_and_writers_know_onnx(files):
    knowing = [path for path, text in files.items() if re.search(r'onnx::|"formats/onnx/', text)]
    assert [path for path in knowing if not path.startswith(MAY_KNOW_ONNX)] == []


def test_only_its_reader_knows_tflite(files):
    knowing = [
        path for path, text in files.items() if re.search(r'tflite::|"formats/tflite/', text)
    ]
    assert [path for path in knowing if not path.startswith("formats/tflite/")] == [
        "formats/open.cpp"
    ]


def test_the_core_names_no_back_end(files):
    names = "|".join(layer.split("/")[1] for layer in USES if layer.startswith("backends/"))
    naming = [
        path
        for path, text in files.items()
        if layer_of(path) in reach("runtime") - {"platform"} | {"passes"}
        and re.search(f'"({names})[":]', re.sub(r"//.*", "", text))
    ]
    assert naming == []
