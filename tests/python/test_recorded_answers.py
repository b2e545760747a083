"""Models with recorded answers, from the folders in OFFRAMP_TEST_DATA.

Each subfolder holds model.onnx and pairs inputs_N.npz and outputs_N.npz, which run in order on one
loaded model.
"""

import functools
import os

import pytest
from small_models import (
    AFFINE,
    check_recorded_answers,
    device_info,
    needs_test_device,
    skip_unless_available,
    with_recorded_answers,
)

import offramp

DEVICES = [device.name for device in offramp.devices() if ":" not in device.name]
GENERATED = ["vulkan", "opencl", "halide"]
# This NPU opens at no other.
PRECISIONS = {"hiai": "fp16"}

pytestmark = with_recorded_answers


def check(path, **options):
    model = offramp.load(path, fallback="allow", **options)
    check_recorded_answers(model, path)
    return model.explain()


@functools.cache
def keep_open(device):
    """PoCL takes a second to start its compiler whenever no model had the device open."""
    return offramp.load(AFFINE, devices=[device])


def skip_if_slow(path, device):
    """TIM-VX's simulator takes a minute for a convolution of 32,768 elements."""
    is_large = sum(it.stat().st_size for it in path.parent.glob("*")) > 100_000
    is_simulated = any("simulator" in it.description for it in device_info(device).units)
    if is_large and is_simulated and not os.environ.get("OFFRAMP_SLOW_TESTS"):
        pytest.skip("it is slow on a simulator; set OFFRAMP_SLOW_TESTS=1")


@pytest.mark.parametrize("device", DEVICES)
def test_on_one_device(path, device):
    skip_unless_available(device)
    skip_if_slow(path, device)
    if device not in GENERATED:
        check(path, devices=[device], precision=PRECISIONS.get(device, "fp32"))
        return
    keep_open(device)
    explanation = check(path, devices=[device])
    # Only an op that the generator does not know may go elsewhere, and whatever works on text.
    refusals = [it for it in explanation.refusals if it.device == device]
    allowed = ["it has no kernel for"]
    if path.parent.name == "text_tokenizer":
        allowed += ["depends on the data", "a value of type string"]
    assert all(any(why in it.reason for why in allowed) for it in refusals), explanation
    declined = [it.node for it in refusals]
    elsewhere = [n for it in explanation.partitions if it.device != device for n in it.nodes]
    assert all(node in declined for node in elsewhere), explanation


def test_without_optimisation(path):
    check(path, devices=["cpu"], optimize=False, threads=1)


@needs_test_device
def test_split_between_devices(path):
    check(path, devices=["test"], options={"test.refuse": 0.5, "test.fail_compile": 0.05})
