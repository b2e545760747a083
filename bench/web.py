"""Times a model in WebAssembly, in headless Chromium, against native 128-bit vectors."""

from __future__ import annotations

import argparse
import functools
import platform
import shutil
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from engines import time_burst
from selenium import webdriver

import offramp

LOAD = """
const [name, shape, done] = arguments;
const bytesAt = async (url) => (await fetch(url)).arrayBuffer();
(async () => {
  const offramp = await import("/package/offramp.js");
  const model = await offramp.load(await bytesAt("/model"), {devices: "cpu"});
  const inputs = {[name]: {data: new Float32Array(await bytesAt("/input")), shape}};
  globalThis.run = () => model.run(inputs);
  return Array.from(Object.values(await run())[0].data);
})().then(done, (error) => done(String(error)));
"""
BURST = """
const [seconds, done] = arguments;
(async () => {
  const times = [];
  for (const end = performance.now() + 1e3 * seconds; performance.now() < end; ) {
    const start = performance.now();
    await run();
    times.push((performance.now() - start) / 1e3);
  }
  return times;
})().then(done);
"""
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        pass


@contextmanager
def page_on(folder: Path) -> Iterator[Any]:
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(flag)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    handler = functools.partial(QuietHandler, directory=str(folder))
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        webdriver.Chrome(options, service) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.get(f"http://127.0.0.1:{server.server_port}/")
        yield browser
        server.shutdown()


def report(times: dict[str, list[float]]) -> None:
    for name, seconds in times.items():
        print(f"{name}: {1e3 * statistics.median(seconds):.1f} ms")
    ratios = [native / web for web, native in zip(*times.values(), strict=True)]
    middle = statistics.median(ratios)
    print(f"times as fast as native: {middle:.2f} ({min(ratios):.2f}-{max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an image model, with its input in an .npz beside")
    parser.add_argument("--package", type=Path, default=Path("build/web/package"))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--burst", type=float, default=1.0, help="seconds for each side of a round")
    arguments = parser.parse_args()

    ((name, image),) = np.load(arguments.model.with_suffix(".npz")).items()
    isa = "sse4" if platform.machine() == "x86_64" else "portable"
    model = offramp.load(arguments.model, "cpu", threads=1, options={"cpu.isa": isa})
    expected = next(iter(model.run({name: image}).values())).ravel()

    with tempfile.TemporaryDirectory() as folder, page_on(Path(folder)) as page:
        Path(folder, "package").symlink_to(arguments.package.resolve())
        Path(folder, "model").symlink_to(arguments.model.resolve())
        Path(folder, "input").write_bytes(image.tobytes())
        found = page.execute_async_script(LOAD, name, image.shape)
        if isinstance(found, str):
            raise SystemExit(found)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
        # The browser compiles hot code again, in the background.
        page.execute_async_script(BURST, 3 * arguments.burst)
        web, native = [], []
        for _ in range(arguments.rounds):
            web.append(statistics.median(page.execute_async_script(BURST, arguments.burst)))
            native.append(time_burst(lambda: model.run({name: image}), arguments.burst))
        report({f"Chromium {page.capabilities['browserVersion']}": web, f"native, {isa}": native})


if __name__ == "__main__":
    main()
