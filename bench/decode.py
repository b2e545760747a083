"""The table `decode`: SmolLM2-135M in 4 bits, beside onnxruntime-genai and llama.cpp."""

import multiprocessing
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from compare import ORACLE, OURS, Method, measure, print_header, print_row, spread
from decode_engines import offramp_decoder
from engines import Arrays, Job, timed
from llama import SMOLLM2_135M as SHAPE

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXTS = (32, 512, 2000)
COUNT = 16
# Rounding activations to 8 bits leaves any two engines, or one run in two ways, about 0.999 apart.
LEAST_CORRELATION = 0.98
CACHE_BYTES_PER_TOKEN = 2 * SHAPE.layers * SHAPE.key_heads * SHAPE.head_size * 4


def published_weights() -> dict[str, Any]:
    import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    return {name: array.astype(np.float32) for name, array in stored.items()}


def build_gguf(path: Path) -> None:
    """Every matrix is Q4_0, the embeddings too, as in the ONNX file."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(SHAPE.vocabulary)
    writer.add_context_length(SHAPE.context)
    writer.add_embedding_length(SHAPE.width)
    writer.add_feed_forward_length(SHAPE.hidden)
    writer.add_block_count(SHAPE.layers)
    writer.add_head_count(SHAPE.heads)
    writer.add_head_count_kv(SHAPE.key_heads)
    writer.add_layer_norm_rms_eps(SHAPE.epsilon)
    writer.add_rope_freq_base(SHAPE.rope_base)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SHAPE.layers)
    for name, array in published_weights().items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbours.
            halves = array.reshape(-1, 2, SHAPE.head_size // 2, SHAPE.width)
            array = halves.swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType.Q4_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        renamed = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(str(renamed), gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def judge_by_correlation(results: Mapping[str, Arrays]) -> dict[str, str | None]:
    found = {
        job: np.corrcoef(it["logits"], results[ORACLE]["logits"])[0, 1]
        for job, it in results.items()
    }
    return {
        job: None if it >= LEAST_CORRELATION else f"its logits correlate only by {it:.3f}"
        for job, it in found.items()
    }


def read_bandwidth(threads: int) -> float:
    """Bytes a second, with each thread reading an array that no cache holds."""
    arrays = [np.ones(2**26, np.int64) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        seconds = min(timed(lambda: list(pool.map(np.max, arrays))) for _ in range(9))
    return threads * arrays[0].nbytes / seconds


def peak_bytes(job: Job) -> int:
    """For a fresh process."""
    import offramp

    offramp.Model  # noqa: B018 (it loads the library)
    status = Path("/proc/self/status").read_text()
    before = int(status.partition("VmRSS:")[2].split()[0])
    offramp_decoder(job)(job.inputs)
    status = Path("/proc/self/status").read_text()
    return 1024 * (int(status.partition("VmHWM:")[2].split()[0]) - before)


def print_table(folder: Path, threads: int, rounds: int) -> None:
    """`folder` is as onnxruntime-genai's builder leaves it."""
    if not (folder / "model.gguf").exists():
        build_gguf(folder / "model.gguf")
    weights, bandwidth = (folder / "model.onnx.data").stat().st_size, read_bandwidth(threads)
    print(f"\nThe weights take {weights / 1e6:.0f} MB. Memory gives {bandwidth / 1e9:.0f} GB/s.")
    peers = ["onnxruntime-genai", "llama.cpp"]
    print_header(
        [
            "Tokens a second",
            "Offramp",
            *peers,
            *(f"Times as fast as {it}" for it in peers),
            "Of the bandwidth",
        ]
    )
    for length in CONTEXTS:
        context = np.random.default_rng(0).integers(100, 5000, length)
        for inputs in ({"context": context, "count": COUNT}, {"context": context}):
            ours = Job("offramp decoder", folder, inputs, threads)
            jobs = {OURS: ours, ORACLE: replace(ours, engine="genai")} | {
                f"llama.cpp {it}": replace(
                    ours, engine="llama.cpp", options={"flash_attention": it}
                )
                for it in ("on", "off")
            }
            result = measure("decode", jobs, Method(rounds, 0.3, True), judge_by_correlation)
            llama = min((it for it in result.times if "llama" in it), key=result.time)
            tokens = COUNT if "count" in inputs else length
            share = (
                (weights + length * CACHE_BYTES_PER_TOKEN) * COUNT / result.time(OURS) / bandwidth
            )
            print_row(
                [
                    f"Decoding after {length}" if "count" in inputs else f"A prompt of {length}",
                    *(f"{tokens / result.time(it):.0f}" for it in (OURS, ORACLE, llama)),
                    *(spread(result.speedups(it)) for it in (ORACLE, llama)),
                    f"{share:.0%}" if "count" in inputs else "",
                ]
            )
    longest = Job("offramp decoder", folder, {"context": context, "count": COUNT}, threads)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(peak_bytes, longest).result()
    needed = weights + (CONTEXTS[-1] + COUNT) * CACHE_BYTES_PER_TOKEN
    print(f"\nPeak memory is {peak / 1e6:.0f} MB, {peak / needed:.2f} times weights and cache.")
