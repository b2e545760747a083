"""The WebNN back end's placement, lifetimes and failures, on pywebnn."""

import numpy as np
import pytest
from small_models import AFFINE, SPLIT, assert_agrees, parse

import offramp

X = np.array([[-2, 0, 3]], np.float32)
GATHER = parse("""
    g (int64[n] at) => (float[n] y) <float[3] table = {10, 20, 30}> { y = Gather(table, at) }""")


def configure(page, **settings):
    page.evaluate("Object.assign(bridge.settings, given)", **settings)


def state(page):
    return page.evaluate("return bridge.state")


def reasons(model):
    refusals = model.explain()["refusals"]
    return [(it["node"]["op"], it["reason"]) for it in refusals if it["device"] == "webnn"]


@pytest.mark.parametrize(("accelerated", "device"), [(True, "webnn"), (False, "cpu")])
def test_auto_takes_only_an_accelerated_context(webnn_page, accelerated, device):
    configure(webnn_page, accelerated=accelerated)
    with webnn_page.load(AFFINE) as model:
        assert model.devices_used() == [device]


def test_the_cpu_takes_the_rest_with_one_warning(webnn_page):
    x = np.diag(np.float32([1, 2, 3]))
    with webnn_page.load(SPLIT, devices="webnn") as model:
        assert_agrees(model.run({"x": x})["y"], x + 6)
        assert model.devices_used() == ["webnn", "cpu", "webnn"]
        assert reasons(model) == [("Det", "it has no Det")]
        assert "it has no Det" in model.explain()["text"]
    (warning,) = webnn_page.console()
    assert "offramp: warning" in warning
    with pytest.raises(offramp.UnsupportedError, match="Det"):
        webnn_page.load(SPLIT, devices="webnn", fallback="forbid")


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ({"dataTypes": ["float16"]}, "takes no float32 as the 'input' of relu"),
        (
            {"dataTypes": ["float32"], "rankRange": {"min": 4, "max": 4}},
            "takes ranks 4 to 4 as the 'input' of relu, not 2",
        ),
    ],
)
def test_it_keeps_to_the_limits_of_the_context(webnn_page, form, reason):
    nothing = {"dataTypes": []}
    lacking = {"max": {"a": nothing}, "where": {"condition": nothing}}
    configure(webnn_page, limits={"relu": {"input": form, "output": form}, **lacking})
    with webnn_page.load(AFFINE, devices="webnn", fallback="allow") as model:
        assert model.run({"x": X})["y"].tolist() == [[0, 1, 7]]
        assert reasons(model) == [("Relu", "this browser " + reason)]


def test_it_builds_no_tensor_larger_than_the_context_takes(webnn_page):
    configure(webnn_page, limits={"maxTensorByteLength": 2 * X.nbytes})
    with webnn_page.load(AFFINE, devices="webnn", fallback="allow") as model:
        for rows, device in [(2, "webnn"), (3, "cpu")]:
            assert model.run({"x": X.repeat(rows, 0)})["y"].tolist() == [[0, 1, 7]] * rows
            assert model.devices_used() == [device]
        assert "takes tensors of up to 24 bytes, not float32[3, 3]" in reasons(model)[0][1]
    assert state(webnn_page)["builds"] == 1


@pytest.mark.parametrize("rows", [1, 2], ids=["built_before", "new_shape"])
def test_a_lost_context_hands_over_to_the_cpu_unless_that_is_forbidden(webnn_page, rows):
    x = {"x": X.repeat(rows, 0)}
    with (
        webnn_page.load(AFFINE, devices="webnn", fallback="allow") as model,
        webnn_page.load(AFFINE, devices="webnn", fallback="forbid") as strict,
    ):
        model.run({"x": X})
        strict.run({"x": X})
        webnn_page.evaluate("bridge.loseContexts('the GPU was reset')")
        assert model.run(x)["y"].tolist() == [[0, 1, 7]] * rows
        assert model.devices_used() == ["cpu"]
        assert "context was lost: the GPU was reset" in reasons(model)[0][1]
        with pytest.raises(offramp.UnsupportedError, match="the GPU was reset"):
            strict.run(x)


@pytest.mark.parametrize("call", ["build", "createTensor"])
def test_what_cannot_be_built_moves_to_the_cpu(webnn_page, call):
    configure(webnn_page, failing=call)
    with webnn_page.load(AFFINE, devices="webnn", fallback="allow") as model:
        assert model.run({"x": X})["y"].tolist() == [[0, 1, 7]]
        assert model.devices_used() == ["cpu"]
        assert f"{call} was told to fail" in reasons(model)[0][1]
        assert state(webnn_page)["graphs"] == 0


@pytest.mark.parametrize("call", ["dispatch", "readTensor"])
def test_a_failed_run_is_a_device_error_and_the_model_goes_on(webnn_page, call):
    with webnn_page.load(AFFINE, devices="webnn") as model:
        configure(webnn_page, failing=call)
        with pytest.raises(offramp.DeviceError, match=f"{call} was told to fail"):
            model.run({"x": X})
        configure(webnn_page, failing="")
        assert model.run({"x": X})["y"].tolist() == [[0, 1, 7]]


def test_graphs_are_kept_by_shape_and_all_is_given_back(webnn_page):
    options = {"webnn.kept_shapes": 2, "webnn.power_preference": "low-power"}
    with webnn_page.load(AFFINE, devices="webnn", options=options) as model:
        for rows in (1, 2, 1, 2, 3):
            assert model.run({"x": X.repeat(rows, 0)})["y"].tolist() == [[0, 1, 7]] * rows
        held = {"contexts": 1, "graphs": 2, "tensors": 6, "builds": 3, "dispatches": 5}
        assert state(webnn_page) == held
    assert state(webnn_page) == held | {"contexts": 0, "graphs": 0, "tensors": 0}
    created_with = webnn_page.evaluate("return bridge.settings.createdWith")
    assert created_with == {"powerPreference": "low-power"}


def test_runs_take_turns_and_outlive_their_arrays_and_the_model(webnn_page):
    body = """
        const model = await offramp.load(await bytesAt(given.url), {devices: "webnn"});
        const data = new Float32Array(3);
        const runs = [1, 2, 3].map((n) => model.run({x: {data: data.fill(n), shape: [1, 3]}}));
        await runs[0];
        const {device} = model.explain().partitions[0];
        model.dispose();
        return [device, ...(await Promise.all(runs)).map(({y}) => y.data[0])];"""
    assert webnn_page.evaluate(body, url=webnn_page.site.offer(AFFINE)) == ["webnn", 3, 5, 7]


def test_an_index_out_of_range_is_an_error(webnn_page):
    with webnn_page.load(GATHER, devices="webnn", fallback="forbid") as model:
        assert model.run({"at": np.array([-1, 0])})["y"].tolist() == [30, 10]
        for index in (3, -4, 2**32):
            with pytest.raises(offramp.InputError, match=str(index)):
                model.run({"at": np.array([index, 0])})


def test_int64_stays_exact(webnn_page):
    file = parse("g (int64[2] x) => (int64[2] y) { y = Mul(x, x) }")
    small, large = np.array([-7, 40_000]), np.array([-7, 50_000])
    with webnn_page.load(file, devices="webnn", fallback="allow") as model:
        for x, device in [(small, "webnn"), (large, "cpu")]:
            assert_agrees(model.run({"x": x})["y"], x * x)
            assert model.devices_used() == [device]
    with webnn_page.load(file, devices="webnn", fallback="forbid") as model:
        with pytest.raises(offramp.UnsupportedError, match="beyond 2147483647"):
            model.run({"x": large})
        assert_agrees(model.run({"x": small})["y"], small * small)
