"""Times Offramp's CPU back end beside its peers, and prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import balance
import chart
import decode
import numpy as np
import tflite
from compare import (
    ORACLE,
    OURS,
    TOLERANCE,
    Method,
    Result,
    measure,
    milliseconds,
    print_header,
    print_row,
    spread,
)
from engines import DECODED_TOKENS, ENGINES, Arrays, Job, at_length, offramp_runner, timed
from startup import start_afresh

import offramp

LEAST_ROUNDS = 9
# Seconds. Most ops take well under a millisecond, and there are many.
OP_BURST = 0.03
# The table of single ops shows so many of the lowest ratios, and then these.
LOWEST_OPS = 12
HEAVY_OPS = (
    *("Boosted trees", "ConvTranspose inverse STFT", "GRU small", "GridSample"),
    *("LSTM bidirectional", "Random forest", "RoiAlign", "STFT 1024", "TopK of logits"),
)
CHANGING_LENGTHS = tuple(range(12, 130, 6))
TITLES = {
    "offramp": "Offramp",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "opencv": "OpenCV",
    "bert_base": "BERT-base",
    "efficientnet_b0": "EfficientNet-B0",
    "minilm": "MiniLM-L6",
    "mobilenetv2": "MobileNetV2",
    "resnet50": "ResNet-50",
    "vit_b16": "ViT-B/16",
    "yunet": "YuNet",
    "convnext_tiny": "ConvNeXt-T",
    "densenet121": "DenseNet-121",
    "distilbert": "DistilBERT, 77 tokens",
    "electra_small": "ELECTRA-S, 201 tokens",
    "lraspp": "LR-ASPP, 320x320",
    "mobilenetv3": "MobileNetV3-L",
    "regnet_y_400mf": "RegNetY-400MF",
    "resnet18": "ResNet-18",
    "resnext50": "ResNeXt-50",
    "rexnet": "ReXNet",
    "shufflenet_v2": "ShuffleNetV2",
    "ssdlite": "SSDLite, 320x320",
    "whisper": "Whisper-tiny's encoder, 10 s",
}


def title(name: str) -> str:
    return TITLES.get(name, name)


def shapes_of(job: Job) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in job.inputs.items()}


@functools.cache
def fma_ceiling(threads: int) -> float:
    source = Path(__file__).with_name("fma_ceiling.cpp")
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "fma_ceiling")
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        return float(subprocess.check_output([program, str(threads)]))


def product_flops(job: Job) -> float:
    """Of the convolutions and matrix products, as the file has them."""
    nodes = offramp.inspect(job.path, shapes=shapes_of(job)).nodes
    products = ("Conv", "ConvTranspose", "Gemm", "MatMul")
    return sum(node.flops or 0 for node in nodes if node.node.op in products)


def print_exclusions(results: list[Result]) -> None:
    for result in results:
        for job, why in result.excluded.items():
            print(f"\n{title(job)} has no time for {title(result.model)}: {why}")


@dataclass
class Bench:
    arguments: argparse.Namespace
    # For the chart.
    speedups: dict[str, dict[str, list[float]]]

    def jobs(self, folder: str = "") -> dict[str, Job]:
        """Offramp's job for each chosen model of a folder."""
        given = self.arguments
        jobs = {
            path.stem: Job(OURS, path, dict(np.load(path.with_suffix(".npz"))), given.threads)
            for path in sorted((given.folder / folder).glob("*.onnx"))
        }
        if given.yunet and not folder:
            image = np.random.default_rng(0).uniform(0, 255, (1, 3, 640, 640)).astype(np.float32)
            jobs["yunet"] = Job(OURS, given.yunet, {"input": image}, given.threads)
        return {name: job for name, job in jobs.items() if name in (given.models or jobs)}

    def engines(self) -> list[str]:
        return list(dict.fromkeys([OURS, ORACLE, *self.arguments.peers]))

    def method(self, drops_hopeless_peers: bool = False) -> Method:
        return Method(self.arguments.rounds, self.arguments.burst, drops_hopeless_peers)

    def race(self, name: str, job: Job, drops_hopeless_peers: bool = True) -> Result:
        jobs = {engine: replace(job, engine=engine) for engine in self.engines()}
        return measure(name, jobs, self.method(drops_hopeless_peers))

    def latency_table(self, heading: str, jobs: Mapping[str, Job], is_zoo: bool) -> None:
        ceiling = fma_ceiling(self.arguments.threads)
        engines = self.engines()
        print(f"\n## {heading}")
        print_header(["Model", *map(title, engines), "Times as fast", "Share of the FMA ceiling"])
        results = []
        for name, job in jobs.items():
            result = self.race(name, job, drops_hopeless_peers=not is_zoo)
            times = [milliseconds(result.time(it)) if it in result.times else "-" for it in engines]
            speedups = result.speedups(result.fastest_peer())
            share = product_flops(job) / result.time(OURS) / ceiling
            print_row([title(name), *times, spread(speedups), f"{share:.0%}"])
            self.speedups.setdefault(heading, {})[title(name)] = speedups
            results.append(result)
        if results:
            mean = statistics.geometric_mean(result.lead() for result in results)
            print(f"\nThe geometric mean of the ratios is {mean:.2f}.", end=" ")
            print(f"The ceiling is {ceiling / 1e9:.0f} GFLOP/s.")
        print_exclusions(results)

    def zoo(self) -> None:
        self.latency_table("The zoo", self.jobs(), is_zoo=True)

    def others(self) -> None:
        self.latency_table("Other architectures", self.jobs("others"), is_zoo=False)

    def scaling(self) -> None:
        print("\n## One thread, and batch 8")
        lead = "Times as fast"
        print_header(["Model", "One thread", lead, "Batch 8", lead])
        results = []
        for name, job in self.jobs().items():
            batch = {port: np.repeat(array, 8, axis=0) for port, array in job.inputs.items()}
            cells = [title(name)]
            for variant in (replace(job, threads=1), replace(job, inputs=batch)):
                result = self.race(name, variant)
                speedups = result.speedups(result.fastest_peer())
                cells += [milliseconds(result.time(OURS)), spread(speedups)]
                results.append(result)
            print_row(cells)
        print_exclusions(results)

    def isa(self) -> None:
        print("\n## Held to AVX2")
        if "avx512" not in offramp.devices()[0].units[0].description:
            print("\nNot measured: this processor has no AVX-512 to compare with.")
            return
        print_header(["Model", "AVX2", "AVX-512, times as fast"])
        for name, job in self.jobs().items():
            held = replace(job, options={"cpu.isa": "avx2"})
            jobs = {OURS: job, "held": held, ORACLE: replace(job, engine=ORACLE)}
            result = measure(name, jobs, self.method())
            time = milliseconds(result.time("held"))
            print_row([title(name), time, spread(result.speedups("held"))])

    def startup(self) -> None:
        print("\n## File to first result, and peak memory")
        times = ["Offramp, ms", "ONNX Runtime, ms", "Times as fast"]
        overhead = "Offramp's peak, divided by its weights and arena"
        sizes = ["Offramp, MB", "ONNX Runtime, MB", overhead]
        print_header(["Model", *times, *sizes])
        for name, job in self.jobs().items():
            pair = (job, replace(job, engine=ORACLE))
            rounds = [[start_afresh(it) for it in pair] for _ in range(self.arguments.rounds)]
            ours, theirs = zip(*rounds, strict=True)
            seconds = [statistics.median(it.seconds for it in each) for each in (ours, theirs)]
            growth = [statistics.median(it.growth for it in each) for each in (ours, theirs)]
            needed = offramp.inspect(job.path).weight_bytes + max(it.arena for it in ours)
            lead = spread([its.seconds / mine.seconds for mine, its in rounds])
            memory = [f"{amount / 1e6:.0f}" for amount in growth]
            over = f"{growth[0] / needed:.2f}"
            print_row([title(name), *map(milliseconds, seconds), lead, *memory, over])

    def requests(self) -> None:
        print("\n## Changing shapes and small requests\n")
        if minilm := self.jobs().get("minilm"):
            low, middle, high = statistics.quantiles(new_length_costs(minilm))
            print(
                f"- At a length that it has not seen, MiniLM-L6 runs {1 / middle:.3f} times as "
                f"fast as at one that it has (quartiles {1 / high:.3f} and {1 / low:.3f}; "
                "64 to 192 tokens)."
            )
        for name, job in self.jobs("decoder").items():
            jobs = {it: replace(job, engine=it, decodes=True) for it in (OURS, ORACLE)}
            result = measure(name, jobs, self.method())
            ours, theirs = (DECODED_TOKENS / result.time(it) for it in jobs)
            print(
                f"- GPT-2 decodes {ours:.1f} tokens a second, and {theirs:.1f} under ONNX Runtime: "
                f"{spread(result.speedups(ORACLE))} times as fast."
            )
        print(f"- A model of one node takes {1e6 * one_node_seconds():.1f} microseconds a run.")

    def int8(self) -> None:
        flags = Path("/proc/cpuinfo").read_text().split()
        has_vnni = "avx512_vnni" in flags or "avx_vnni" in flags
        print(f"\n## int8\n\nThis processor has {'' if has_vnni else 'no '}VNNI.")
        columns = ["Offramp, 7-bit", "ONNX Runtime, 7-bit", "Times as fast", "Offramp, 8-bit"]
        print_header(["Model", *columns, "Share of the float file's size"])
        for name, job in self.jobs().items():
            if name not in ("resnet50", "mobilenetv2", "bert_base"):
                continue
            narrow, full = (replace(job, path=quantized(job, bits)) for bits in (7, 8))
            jobs = {OURS: narrow, ORACLE: replace(narrow, engine=ORACLE), "8": full, "fp32": job}
            result = measure(name, jobs, self.method(), judge_by_noise)
            times = [milliseconds(result.time(it)) if it in result.times else "-" for it in jobs]
            size = f"{narrow.path.stat().st_size / job.path.stat().st_size:.0%}"
            print_row([title(name), *times[:2], spread(result.speedups(ORACLE)), times[2], size])
            print_exclusions([result])

    def published(self) -> None:
        from published import forms_of

        print("\n## Published forms")
        columns = ["Offramp", "ONNX Runtime", "Times as fast", "Times as fast as its float32 file"]
        print_header(["Model", "Form", *columns])
        models = self.jobs() | self.jobs("others") | self.jobs("speech")
        floats = {title(it): models[it] for it in ("minilm", "ssdlite", "whisper") if it in models}
        if "minilm" in models:
            floats["MiniLM-L6, 20 lengths"] = replace(models["minilm"], lengths=CHANGING_LENGTHS)
        leads = []
        for name, twin in floats.items():
            forms = forms_of(twin.path, twin.inputs, self.arguments.folder / "published")
            for form, path in forms.items():
                job = replace(twin, path=path)
                jobs = {OURS: job, ORACLE: replace(job, engine=ORACLE), "fp32": twin}
                result = measure(f"{name}, {form}", jobs, self.method(), judge_by_noise)
                times = [milliseconds(result.time(it)) for it in (OURS, ORACLE)]
                gain = statistics.median(result.speedups("fp32"))
                print_row([name, form, *times, spread(result.speedups(ORACLE)), f"{gain:.2f}"])
                leads.append(statistics.median(result.speedups(ORACLE)))
        print_mean_over_oracle(leads)

    def ops(self) -> None:
        rows, leads = {}, {}
        for name, job in self.jobs("ops").items():
            jobs = {OURS: job, ORACLE: replace(job, engine=ORACLE)}
            result = measure(name, jobs, Method(self.arguments.rounds, OP_BURST))
            times = [f"{1e6 * result.time(it):.0f}" for it in jobs]
            rows[name], leads[name] = [name, *times, spread(result.speedups(ORACLE))], result.lead()
            print(*rows[name], sep="\t", file=sys.stderr)
        print("\n## Single ops")
        if not leads:
            return
        print(
            f"\nOver the {len(leads)} ops and sizes of `bench/ops.py`, Offramp is "
            f"{statistics.geometric_mean(leads.values()):.2f} times as fast as ONNX Runtime by the "
            f"geometric\nmean, and {statistics.median(leads.values()):.2f} times by the median. "
            f"{sum(it < 0.8 for it in leads.values())} of them are below 0.8."
        )
        print_header(["Op", "Offramp, µs", "ONNX Runtime, µs", "Times as fast"])
        lowest = sorted(leads, key=leads.__getitem__)[:LOWEST_OPS]
        for name in dict.fromkeys([*lowest, *(it for it in HEAVY_OPS if it in rows)]):
            print_row(rows[name])

    def cores(self) -> None:
        from published import forms_of

        models = self.jobs() | self.jobs("others") | self.jobs("speech")
        shown = ("minilm", "mobilenetv2", "resnet50", "ssdlite", "whisper", "yunet")
        jobs = {title(it): models[it] for it in shown if it in models}
        for name in (it for it in ("minilm", "ssdlite") if it in models):
            job = models[name]
            forms = forms_of(job.path, job.inputs, self.arguments.folder / "published")
            jobs[f"{title(name)}, int8"] = replace(job, path=forms["int8"])
        balance.print_table(jobs, self.arguments.rounds, self.arguments.details)

    def tflite(self) -> None:
        paths = sorted((self.arguments.folder / "tflite").glob("*.tflite"))
        chosen = self.arguments.models
        tflite.print_table([it for it in paths if not chosen or it.stem in chosen], self.method())

    def decode(self) -> None:
        given = self.arguments
        decode.print_table(given.folder / "smollm2", given.threads, given.rounds)


def print_mean_over_oracle(leads: list[float]) -> None:
    if leads:
        mean = statistics.geometric_mean(leads)
        print(f"\nAgainst ONNX Runtime, the geometric mean is {mean:.2f}", end=" ")
        print(f"and the lowest ratio {min(leads):.2f}.")


def new_length_costs(job: Job) -> list[float]:
    """For each length: the time of its first run over that of its second."""
    run = offramp_runner(job)
    run(job.inputs)
    costs = []
    for length in np.random.default_rng(0).permutation([*range(64, 128), *range(129, 193)]):
        work = functools.partial(run, at_length(job.inputs, length))
        costs.append(timed(work) / timed(work))
    return costs


def one_node_seconds() -> float:
    graph = offramp.Graph()
    graph.add_output(graph.add_node("Relu", [graph.add_input("x", "float32", [1, 8])], ["y"]))
    model = offramp.load(graph, ["cpu"])
    work = functools.partial(model.run, {"x": np.ones((1, 8), np.float32)})
    return statistics.median(timed(work) for _ in range(20_000))


def quantized(job: Job, bits: int) -> Path:
    """Text models are quantised dynamically. Images calibrate on the input that is timed."""
    path = job.path.parent / "int8" / f"{job.path.stem}_{bits}.onnx"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        dynamic = "input_ids" in job.inputs
        samples = None if dynamic else [job.inputs]
        offramp.quantize(job.path, path, samples, dynamic=dynamic, weight_bits=bits, devices="cpu")
    return path


def judge_by_noise(results: Mapping[str, Arrays]) -> dict[str, str | None]:
    """Engines round differently, so a result need only be as near the floats as the oracle's."""
    flat = {
        job: np.concatenate([found[name].ravel() for name in results["fp32"]])
        for job, found in results.items()
    }
    errors = {job: float(np.linalg.norm(found - flat["fp32"])) for job, found in flat.items()}
    limit = max(1.25 * errors[ORACLE], TOLERANCE * float(np.linalg.norm(flat["fp32"])))
    return {
        job: None if error <= limit else "it is further from fp32 than the oracle"
        for job, error in errors.items()
    }


TABLES: dict[str, Callable[[Bench], None]] = {
    "zoo": Bench.zoo,
    "others": Bench.others,
    "scaling": Bench.scaling,
    "isa": Bench.isa,
    "startup": Bench.startup,
    "requests": Bench.requests,
    "int8": Bench.int8,
    "published": Bench.published,
    "ops": Bench.ops,
    "cores": Bench.cores,
    "decode": Bench.decode,
    "tflite": Bench.tflite,
}


def parse_arguments() -> argparse.Namespace:
    peers = [engine for engine in ENGINES if engine != OURS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as zoo.py fills it: NAME.onnx and NAME.npz")
    parser.add_argument("models", nargs="*", metavar="NAME", help="default: all in the folder")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--yunet", type=Path, help="YuNet's file, to time it too at 640x640")
    parser.add_argument("--chart", type=Path, help="saves the first two tables as an SVG chart")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=LEAST_ROUNDS)
    parser.add_argument("--burst", type=float, default=0.15, help="seconds per engine and round")
    parser.add_argument("--details", action="store_true", help="lists the slowest steps in cores")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds < LEAST_ROUNDS:
        parser.error(f"fewer than {LEAST_ROUNDS} rounds say little on a shared machine")
    files = [*arguments.folder.rglob("*.onnx"), *arguments.folder.rglob("*.tflite")]
    known = {path.stem for path in files} | {"yunet"}
    if unknown := set(arguments.models) - known:
        parser.error(f"unknown models {sorted(unknown)}: expected some of {sorted(known)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    bench = Bench(arguments, {})
    packages = {it: it.replace("opencv", "opencv-python-headless") for it in bench.engines()[1:]}
    versions = [f"{title(it)} {importlib.metadata.version(name)}" for it, name in packages.items()]
    print(f"Hardware: {offramp.devices()[0].units[0].description}; {arguments.threads} threads.")
    print(f"Offramp {offramp.__version__}, {', '.join(versions)}. Times are in milliseconds.")
    for table in arguments.tables:
        TABLES[table](bench)
        if arguments.chart and bench.speedups:
            arguments.chart.write_text(chart.draw(bench.speedups))


if __name__ == "__main__":
    main()
