"""`devices` lists only what works."""

import os
import subprocess
import sys

import pytest
from small_models import skip_unless_available

import offramp

LIST_UNITS = """
import offramp
(halide,) = [device for device in offramp.devices() if device.name == "halide"]
print(*[unit.name for unit in halide.units])
"""


def test_a_unit_whose_driver_is_missing_is_not_listed(tmp_path):
    skip_unless_available("halide")
    no_drivers = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    units = subprocess.check_output([sys.executable, "-c", LIST_UNITS], env=no_drivers, text=True)
    assert units.split() == ["halide:cpu"]


def test_a_module_of_the_same_version_but_another_build_is_refused():
    graph = offramp.Graph()
    graph.add_output(graph.add_node("Relu", [graph.add_input("x", "float32", [1])], ["y"]))
    with pytest.raises(offramp.DeviceError, match=r"expected a module of .*\+0123456789abcdef"):
        offramp.load(graph, devices=["stale"])
