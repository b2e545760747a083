"""Packages that are built on ONNX Runtime run unchanged, and give its results.

OFFRAMP_PACKAGES names the folder that `./dev test packages` sets up. Its Python has the packages
but not ONNX Runtime, which lies apart in `oracle`. Without it only the light programs run, in this
Python, which has ONNX Runtime.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import programs
import pytest

FOLDER = os.environ.get("OFFRAMP_PACKAGES")
# As a share of the largest value.
TOLERANCE = 1e-3


def results(name, runtime, tmp_path):
    python = Path(FOLDER, "bin/python") if FOLDER else sys.executable
    start, environment = ["-m", "offramp.compat"], dict(os.environ)
    if runtime == "ORT":
        start = []
        environment |= {"PYTHONPATH": f"{FOLDER}/oracle"} if FOLDER else {}
    saved = tmp_path / f"{runtime}.npz"
    command = [python, *start, programs.__file__, name, f"{FOLDER}/files", saved]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["runtime"].startswith(runtime)
    return np.load(saved)


@pytest.mark.parametrize("program", programs.LIGHT + programs.HEAVY, ids=lambda it: it.__name__)
def test_a_package_gives_the_same_results(program, tmp_path):
    if program in programs.HEAVY and not FOLDER:
        pytest.skip("opt-in: ./dev test packages")
    name = program.__name__
    if not FOLDER and not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    expected, found = (results(name, runtime, tmp_path) for runtime in ("ORT", "Offramp"))
    assert list(found) == list(expected)
    for key, wanted in expected.items():
        assert wanted.size > 0 and np.any(wanted != wanted.dtype.type()), key
        if wanted.dtype.kind == "f":
            bound = TOLERANCE * np.abs(wanted).max()
            np.testing.assert_allclose(found[key], wanted, rtol=0, atol=bound, err_msg=key)
        else:
            np.testing.assert_array_equal(found[key], wanted, key)
