"""The wheels of `./dev wheel`, on systems that have nothing of the one that built them."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import offramp

SYSTEMS = Path(os.environ.get("OFFRAMP_WHEEL_SYSTEMS", ""))
DIST = Path(__file__).parents[2] / "dist"
IMAGENET = ["--mean", "123.7,116.3,103.5", "--scale", "0.0174", "--resize", "crop"]
# Also makes an error cross from a module to the library, and on to the extension.
PROGRAM = """
import os, sys
os.chdir(sys.argv[1])
sys.path.insert(0, sys.argv[1])
import numpy as np, offramp
model = offramp.load("model.onnx")
np.save("y.npy", model.run({model.inputs[0].name: np.load("x.npy")})["scores"])
try:
    offramp.load("model.onnx", devices=["cann"])
except offramp.DeviceError as error:
    print(error)
"""

pytestmark = pytest.mark.skipif(not SYSTEMS.name, reason="opt-in: ./dev test wheel")


def install(call, classifier, folder, machine, python):
    """Fills the folder with the package, a model and its inputs."""
    shutil.rmtree(folder, ignore_errors=True)
    platform = f"manylinux_2_28_{machine}"
    (wheel,) = DIST.glob(f"*-abi3-{platform}.whl")
    options = ["--no-compile", "--only-binary=:all:", "--python-version", python]
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        *options,
        "--platform",
        platform,
        "-t",
        folder,
        wheel,
    )
    model, labels, photo = classifier
    for source, name in ((model, "model.onnx"), (labels, "labels.txt"), (photo, "cat.png")):
        shutil.copy(source, folder / name)
    np.save(folder / "x.npy", np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("f"))


def check(run, python, folder, seen_as):
    """`seen_as` is the folder's path for the programs that `run` starts."""
    program = seen_as / "offramp/bin/offramp"
    files = [seen_as / "model.onnx", "-i", seen_as / "cat.png", "-o", seen_as / "out.npz"]
    run(program, "run", *files, *IMAGENET)
    best = np.load(folder / "out.npz")["scores"].argmax()
    assert "cat" in (folder / "labels.txt").read_text().splitlines()[best]

    assert "libascendcl.so" in run(python, "-c", PROGRAM, seen_as)
    model = offramp.load(folder / "model.onnx", "cpu")
    expected = model.run({model.inputs[0].name: np.load(folder / "x.npy")})["scores"]
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected, atol=1e-3)
    return {it["name"]: it["reason"] for it in json.loads(run(program, "devices", "--json"))}


@pytest.mark.parametrize("release", ["bullseye", "trixie"])
def test_it_runs_in_a_bare_root(call, classifier, release):
    root = SYSTEMS / release
    if not (root / "python").exists():
        call("cp", "-al", SYSTEMS / "python", root / "python")
    install(call, classifier, root / "site", "x86_64", "3.12")

    def run(*command):
        return call("unshare", "--pid", "--fork", "--mount-proc", f"--root={root}", *command)

    reasons = check(run, "/python/bin/python3", root / "site", Path("/site"))
    assert "driver is missing" in reasons["cuda"]
    assert "no Vulkan loader" in reasons["vulkan"]
    assert "no OpenCL loader" in reasons["opencl"]


def test_it_runs_on_arm_with_the_oldest_glibc(work, call, classifier):
    folder = work / "arm"
    install(call, classifier, folder, "aarch64", "3.14")
    root = SYSTEMS / "aarch64/compiler/aarch64-conda-linux-gnu/sysroot"
    # That root has only glibc. Any real system also has GCC's unwinder.
    libraries = f"LD_LIBRARY_PATH={SYSTEMS}/aarch64/python/lib"

    def run(*command):
        return call("qemu-aarch64", "-L", root, "-E", libraries, *command)

    reasons = check(run, SYSTEMS / "aarch64/python/bin/python3", folder, folder)
    assert "no Vulkan loader" in reasons["vulkan"]
