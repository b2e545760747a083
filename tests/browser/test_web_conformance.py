"""ONNX's tests of single nodes and small models under its own runner, in the browser."""

import base64
import warnings

import onnx.backend.test
import pytest
from browser_api import decode, encode
from test_conformance import EXCEPTIONS

SHARDS = 4
# The share of the tests in which WebNN takes a partition.
LEAST_ON_WEBNN = 0.5


class InPage:
    """A back end for ONNX's runner. It notes where the last model ran."""

    def __init__(self, page):
        self.page = page
        self.device = self.model = self.last = None

    def supports_device(self, device):
        return device == "CPU"

    def prepare(self, model, device):
        self.model = model
        return self

    def run(self, inputs):
        file = base64.b64encode(self.model.SerializeToString()).decode()
        options = {"devices": self.device, "fallback": "allow"}
        self.last = self.page.call("runOnce", file, options, [encode(it) for it in inputs])
        outputs = dict(self.last["outputs"])
        return [decode(outputs[output.name]) for output in self.model.graph.output]


def collect(backend):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        groups = onnx.backend.test.BackendTest(backend, __name__).test_cases
    del groups["OnnxBackendRealModelTest"]
    return [
        group(name)
        for _, group in sorted(groups.items())
        for name in dir(group)
        if name.endswith("_cpu")
        and name.removesuffix("_cpu") not in EXCEPTIONS
        # The browser build has no regular expressions.
        and "regex" not in name
    ]


@pytest.mark.parametrize("shard", range(SHARDS))
def test_on_webnn_and_on_webassembly(webnn_page, shard):
    backend = InPage(webnn_page)
    tests = collect(backend)[shard::SHARDS]
    failures = []
    on_webnn = 0
    for test in tests:
        try:
            backend.device = "webnn"
            test.debug()
            # Offramp declines for itself what the browser would refuse to build.
            assert not [it for it in backend.last["refusals"] if "TypeError" in it["reason"]]
            if "webnn" in backend.last["devices"]:
                on_webnn += 1
                backend.device = "cpu"
                test.debug()
        except Exception as error:
            failures.append(" ".join([test.id(), backend.device, *str(error).split()])[:400])
    print(f"WebNN took part in {on_webnn} of {len(tests)} tests")
    assert not failures, "\n".join(failures)
    assert on_webnn >= LEAST_ON_WEBNN * len(tests)
