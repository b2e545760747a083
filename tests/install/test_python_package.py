"""Each way to `pip install` Offramp, into a new environment."""

import json
import sys
import zipfile

import numpy as np
import pytest

import offramp

IMAGENET = ["--mean", "123.7,116.3,103.5", "--scale", "0.0174", "--resize", "crop"]


@pytest.fixture(scope="module")
def wheel(work, call, checkout):
    """`build` makes a source archive, and then has the wheel built from that."""
    call(sys.executable, "-m", "build", "--outdir", work / "dist", checkout)
    return next((work / "dist").glob("*.whl"))


def test_the_wheel_is_small_and_whole(wheel):
    assert wheel.stat().st_size < 25e6
    names = zipfile.ZipFile(wheel).namelist()
    assert {"offramp/py.typed", "offramp/_core.pyi", "offramp/serve/__init__.py"} <= set(names)
    assert not [name for name in names if "test" in name or "double" in name]


def built_back_ends(devices):
    return {it["name"] for it in devices if "this build of Offramp has no" not in it["reason"]}


@pytest.mark.parametrize("way", ["wheel", "source archive", "git"])
def test_it_installs_and_names_the_cat(work, call, checkout, wheel, classifier, way):
    source = {
        "wheel": wheel,
        "source archive": next(wheel.parent.glob("*.tar.gz")),
        "git": f"git+{checkout.as_uri()}",
    }[way]
    folder = work / way.replace(" ", "_")
    python, program = folder / "bin/python", folder / "bin/offramp"
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", source)

    model, labels, photo = classifier
    call(program, "run", model, "-i", photo, *IMAGENET, "-o", "scores.npz")
    best = np.load(work / "scores.npz")["scores"].argmax()
    assert "cat" in labels.read_text().splitlines()[best]
    assert "scores" in call(python, "-c", f"import offramp; print(offramp.load({str(model)!r}))")

    installed = built_back_ends(json.loads(call(program, "devices", "--json")))
    # The tests' own build may have more: back ends that were built against a test double.
    assert installed >= built_back_ends(map(vars, offramp.devices())) - {"hiai", "timvx"}
    assert "pip install 'offramp[serve]'" in call(program, "serve", model, status=1)

    (library,) = folder.glob("lib/*/site-packages/offramp/lib/libofframp.so")
    needed = [it.split()[1] for it in call("objdump", "-p", library).splitlines() if "NEEDED" in it]
    runtime = {"libfmt", "libstdc++", "libm", "libgcc_s", "libc", "libre2", "libzip"}
    assert {it.partition(".so")[0] for it in needed if not it.startswith("ld-")} <= runtime
