"""The JavaScript API and its package."""

import gzip
import os
import subprocess

import decoders
import numpy as np
import onnx
import pytest
import tflite_models
from small_models import AFFINE, identity, parse

import offramp

X = np.array([[-2, 0, 3]], np.float32)
LOAD = "const model = await offramp.load(await bytesAt(given.url), given.options);"
RUN = "model.run({x: {data: new Float32Array([-2, 0, 3]), shape: [1, 3]}})"


def with_model(page, body, model=AFFINE, **options):
    return page.evaluate(LOAD + body, url=page.site.offer(model), options=options)


def test_the_package_is_small(package):
    files = [*package.glob("*.js"), *package.glob("*.wasm")]
    assert len(files) > 2
    assert sum(len(gzip.compress(file.read_bytes())) for file in files) < 1_500_000


def test_the_declarations_take_a_right_program_and_refuse_a_wrong_one(package):
    project = package.parent.parent
    (project / "main.ts").write_text("""
        import * as offramp from "offramp";
        const model: offramp.Model = await offramp.load(new Uint8Array(), {devices: ["webnn"]});
        const {y} = await model.run({x: {data: new Float32Array(3), shape: [1, 3]}});
        const text: string = y.dtype + model.explain().partitions[0].device;
        if (new offramp.InputError(text) instanceof offramp.Error) model.dispose();
        // @ts-expect-error
        await offramp.load(new Uint8Array(), {fallback: "never"});
    """)
    flags = ["--noEmit", "--strict", "--target", "es2022", "--module", "nodenext"]
    subprocess.run([os.environ["OFFRAMP_TSC"], *flags, "main.ts"], cwd=project, check=True)


def test_a_model_describes_itself_and_runs(blank_page):
    with blank_page.load(AFFINE, outputs=["inner", "y"]) as model:
        assert [(it["name"], it["dtype"], it["shape"]) for it in model.inputs] == [
            ("x", "float32", ["n", 3])
        ]
        outputs = model.run({"x": X})
    assert {name: it.tolist() for name, it in outputs.items()} == {
        "inner": [[-3, 1, 7]],
        "y": [[0, 1, 7]],
    }
    assert blank_page.console() == []


def test_it_works_in_a_worker(blank_page):
    program = f"""
        import * as offramp from "{blank_page.site.url}/package/offramp.js";
        onmessage = async (event) => {{
          const model = await offramp.load(event.data);
          postMessage([...(await {RUN}).y.data]);
        }};"""
    body = """
        const url = URL.createObjectURL(new Blob([given.program], {type: "text/javascript"}));
        const worker = new Worker(url, {type: "module"});
        worker.postMessage(await bytesAt(given.url));
        return new Promise((resolve, reject) => {
          worker.onmessage = (event) => resolve(event.data);
          worker.onerror = reject;
        });"""
    url = blank_page.site.offer(AFFINE)
    assert blank_page.evaluate(body, program=program, url=url) == [0, 1, 7]


def test_it_works_without_promise_integration(webnn_page):
    webnn_page.evaluate("delete WebAssembly.Suspending; delete WebAssembly.promising")
    assert with_model(webnn_page, f"return [...(await {RUN}).y.data]") == [0, 1, 7]
    with pytest.raises(offramp.DeviceError, match="no JavaScript Promise Integration"):
        webnn_page.load(AFFINE, devices="webnn")


def test_auto_goes_on_when_chromium_refuses_a_context(blank_page):
    assert blank_page.evaluate("return 'ml' in navigator")
    with blank_page.load(AFFINE) as model:
        assert model.devices_used() == ["cpu"]
    refusal = "the browser refused to create a WebNN context: NotSupportedError"
    with pytest.raises(offramp.DeviceError, match=f"device 'webnn' is not available: {refusal}"):
        blank_page.load(AFFINE, devices=["webnn"])
    devices = {it["name"]: it for it in blank_page.evaluate("return offramp.devices()")}
    assert list(devices) == [device.name for device in offramp.devices()]
    assert [name for name, it in devices.items() if it["available"]] == ["cpu", "reference"]
    assert devices["webnn"]["reason"].startswith(refusal)


@pytest.mark.parametrize(
    ("model", "options", "inputs"),
    [
        (AFFINE[:40], {}, {}),
        (b"", {}, {}),
        (parse("g (float x) => (float y) { y = Unheard(x) }"), {}, {}),
        (AFFINE, {"fallback": "never"}, {}),
        (AFFINE, {"devices": ["tpu"]}, {}),
        (AFFINE, {"options": {"cpu.speed": 11}}, {}),
        (AFFINE, {"outputs": ["nothing"]}, {}),
        (AFFINE, {}, {}),
        (AFFINE, {}, {"x": X.T}),
        (AFFINE, {}, {"x": X, "z": X}),
    ],
    ids=range(10),
)
def test_errors_are_those_of_python(blank_page, model, options, inputs):
    errors = []
    for api in (offramp, blank_page):
        with pytest.raises(offramp.Error) as caught:
            api.load(model, **options).run(inputs)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("offramp.load('model.onnx')", "expected the bytes of a file"),
        ("offramp.load(new Uint8Array(), {device: 'cpu'})", "unknown option 'device'"),
        ("offramp.load(new Uint8Array(), {optimize: 'no'})", 'optimize: "no" is of the wrong type'),
        ("offramp.load(new Uint8Array(), {limits: {max_memory: -1}})", "max_memory: expected"),
        ("offramp.load(new Uint8Array(), {threads: 4})", "runs on 1"),
        ("offramp.load(new Uint8Array(), 'cpu')", "expected an object of options"),
        ("model.run()", "expected an object of inputs"),
        ("model.run({x: new Float32Array(3)})", "input 'x': expected {data, shape}"),
        ("model.run({x: {data: [1, 2, 3], shape: [1, 3]}})", "input 'x': expected a typed array"),
        ("model.run({x: {data: new Float32Array(2), shape: [1, 3]}})", "input 'x': .* 3 elements"),
        ("model.run({x: {data: new Float32Array(3), shape: [-1, 3]}})", "array of sizes"),
        ("model.run({x: {data: new Int32Array(3), shape: [1, 3], dtype: 'float32'}})", "of int32"),
        ("model.run({x: {data: new Uint8Array(3), shape: [1, 3], dtype: 'x'}})", "found 'x'"),
        (f"(model.dispose(), {RUN})", "disposed"),
    ],
)
def test_misuse_is_an_input_error(blank_page, call, message):
    body = f"""await {call}.catch((error) => {{
        throw error instanceof offramp.Error && error instanceof Error ? error : new Error();
    }})"""
    with pytest.raises(offramp.InputError, match=message):
        with_model(blank_page, body)


@pytest.mark.parametrize("size", [2**30, 2**32 + 1, 2**40])
def test_more_than_addresses_can_reach_is_an_error_and_the_model_goes_on(blank_page, size):
    text = "g (float[1] x, int64[1] n) => (float[m] y) { y = Expand(x, n) }"
    with blank_page.load(parse(text)) as model:
        with pytest.raises(offramp.Error, match="bytes"):
            model.run({"x": X[0, :1], "n": np.array([size])})
        assert model.run({"x": X[0, :1], "n": np.array([2])})["y"].tolist() == [-2, -2]


def test_external_data_is_given_by_name(blank_page, tmp_path):
    file = onnx.load_from_string(identity("float", "3"))
    file.graph.ClearField("input")
    file.graph.initializer.append(onnx.numpy_helper.from_array(X[0], "x"))
    path = tmp_path / "model.onnx"
    onnx.save(file, path, save_as_external_data=True, location="x.data", size_threshold=0)
    with blank_page.load(path) as model:
        assert model.run({})["y"].tolist() == [-2, 0, 3]
    with pytest.raises(offramp.ModelError, match=r"'x\.data': it is missing; .* external_data"):
        blank_page.load(path.read_bytes())


def test_a_float16_array_is_taken(blank_page):
    body = """const {y} = await model.run({x: {data: new Float16Array([1, -2]), shape: [2]}});
              return [y.dtype, ...new Float16Array(y.data.buffer)]"""
    assert with_model(blank_page, body, identity("float16", "2")) == ["float16", 1, -2]


def test_preprocessing_takes_the_bytes_of_an_image(blank_page):
    steps = {"x": {"swap_channels": True, "mean": [1, 2, 3], "scale": 0.5}}
    with blank_page.load(identity("float", "1, 3, 1, 1"), preprocess=steps) as model:
        y = model.run({"x": np.array([[[[10, 20, 30]]]], np.uint8)})["y"]
    assert y.ravel().tolist() == [14.5, 9, 3.5]


def test_a_tflite_model_runs(blank_page):
    net = tflite_models.conv_net(np.float32)
    data = tflite_models.serialize(net)
    with blank_page.load(data) as model:
        found = model.run(net.feeds)
    expected = tflite_models.run_litert(tflite_models.litert(data), net.feeds)
    tflite_models.assert_agrees(found, expected)


def test_a_session_keeps_a_cache(blank_page):
    model = decoders.grouped()
    ids = np.array([[1, 2, 3]])
    session = offramp.load(model.SerializeToString(), "cpu").session()
    expected = session.run(decoders.inputs_for(model, ids, np.ones_like(ids)))["logits"][0, -1]
    body = """
        const ints = (all) => ({data: BigInt64Array.from(all, BigInt), shape: [1, all.length]});
        const step = async (session, ids) => {
            const mask = ints(Array(await session.length() + ids.length).fill(1));
            const inputs = {input_ids: ints(ids), attention_mask: mask};
            return [...(await session.run(inputs, {logits_to_keep: 1})).logits.data];
        };
        const first = await model.session();
        await step(first, [1, 2, 9]);
        const [twin, third] = [await first.copy(), await model.session()];
        await first.reset();
        await twin.rewind(2);
        await third.set_state(await twin.get_state());
        const whole = await step(first, [1, 2, 3]);
        const logits = [whole, await step(twin, [3]), await step(third, [3])];
        twin.dispose();
        return {logits, error: await twin.length().catch((error) => error.message)};
    """
    found = with_model(blank_page, body, model.SerializeToString())
    np.testing.assert_allclose(found["logits"], [expected] * 3, atol=1e-4)
    assert found["error"] == "the session has been disposed of"
