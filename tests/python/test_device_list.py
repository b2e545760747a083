"""`devices` lists only what works."""

import os
import subprocess
import sys

from small_models import skip_unless_available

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
