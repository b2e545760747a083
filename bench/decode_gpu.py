"""Times decoding on a GPU: Llama 3.2 1B's shape with seeded weights, 128 tokens after 128.

    python bench/decode_gpu.py FOLDER [--devices cuda vulkan] [--no-torch]

It needs PyTorch with CUDA, Transformers, onnx, and the package's `text` extra. The models are
written to FOLDER the first time. Each engine runs alone, in a process of its own.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import llama
import numpy as np
import onnx

SHAPE = llama.LLAMA_3_2_1B
TOKENS = 128
ROUNDS = 5
FORMS: dict[str, dict[str, int] | None] = {"fp16": None, "int4": {}}


def write(folder: Path, form: str) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder.mkdir(parents=True)
    words = {f"w{i}": i for i in range(SHAPE.vocabulary)}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    model = llama.make_llama(SHAPE, dtype=np.float16, four_bits=FORMS[form])
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")


def used_megabytes() -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query, text=True).split()[0])


def time_offramp(folder: Path, device: str) -> dict[str, float]:
    import offramp.text

    def prompt(seed: int) -> str:
        ids = np.random.default_rng(seed).integers(SHAPE.vocabulary, size=TOKENS)
        return " ".join(f"w{i}" for i in ids)

    def token_seconds(seed: int, **sampling: Any) -> float:
        pieces = llm.generate(prompt(seed), max_tokens=TOKENS + 1, seed=seed, **sampling)
        next(pieces)
        start = time.perf_counter()
        for _ in pieces:
            pass
        return (time.perf_counter() - start) / (len(pieces.tokens) - 1)

    before, start = used_megabytes(), time.perf_counter()
    llm = offramp.text.load(folder, devices=[device], precision="fp16", fallback="forbid")
    next(llm.generate(prompt(0), max_tokens=1))
    first = time.perf_counter() - start
    token_seconds(0)
    return {
        "first": first,
        "greedy": statistics.median(token_seconds(i + 1) for i in range(ROUNDS)),
        "sampled": statistics.median(
            token_seconds(i + 1, temperature=0.7, top_p=0.9) for i in range(ROUNDS)
        ),
        "megabytes": used_megabytes() - before,
    }


def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    import torch

    source = torch.randn(2**29, device="cuda")
    target = torch.empty_like(source)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(9):
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return float(2 * source.nbytes / statistics.median(times))


def time_torch() -> float:
    """Greedy, with a static cache and a CUDA graph. Each token comes to the host, as in Offramp."""
    import torch
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=SHAPE.vocabulary,
        hidden_size=SHAPE.width,
        intermediate_size=SHAPE.hidden,
        num_hidden_layers=SHAPE.layers,
        num_attention_heads=SHAPE.heads,
        num_key_value_heads=SHAPE.key_heads,
        tie_word_embeddings=True,
    )
    with torch.device("cuda"), torch.no_grad():
        model = transformers.LlamaForCausalLM(config).half().eval()
        cache = transformers.StaticCache(config=config, max_cache_len=2 * TOKENS)

        def step(ids: Any, positions: Any) -> Any:
            outputs = model(
                ids, position_ids=positions[None], past_key_values=cache, use_cache=True
            )
            return outputs.logits[:, -1:].argmax(-1)

        compiled = torch.compile(step, mode="reduce-overhead", fullgraph=True)
        times = []
        for _ in range(ROUNDS + 1):
            cache.reset()
            token = step(torch.randint(SHAPE.vocabulary, (1, TOKENS)), torch.arange(TOKENS))
            position = torch.tensor([TOKENS])
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(TOKENS):
                token = compiled(token, position).clone()
                position += 1
                token.item()
            times.append((time.perf_counter() - start) / TOKENS)
    return statistics.median(times[1:])


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--devices", nargs="*", default=["cuda", "vulkan"])
    parser.add_argument("--no-torch", action="store_true")
    arguments = parser.parse_args()
    missing = [form for form in FORMS if not (arguments.folder / form).exists()]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write, [arguments.folder / form for form in missing], missing))

    bandwidth = alone(copy_bandwidth)
    print(f"A copy moves {bandwidth / 1e9:.0f} GB/s.\n")
    print("| Engine | Weights | Greedy, ms | Top-p, ms | Of the bandwidth | MiB | First token, s |")
    print("| --- " * 7 + "|")
    for device in arguments.devices:
        for form in FORMS:
            folder = arguments.folder / form
            alone(time_offramp, folder, device)  # Fills the disk cache.
            found = alone(time_offramp, folder, device)
            share = (folder / "model.onnx.data").stat().st_size / found["greedy"] / bandwidth
            print(
                f"| {device} | {form} | {1e3 * found['greedy']:.2f} | {1e3 * found['sampled']:.2f} "
                f"| {share:.0%} | {found['megabytes']} | {found['first']:.1f} |",
                flush=True,
            )
    if not arguments.no_torch:
        print(f"| `torch.compile` | fp16 | {1e3 * alone(time_torch):.2f} | | | | |")


if __name__ == "__main__":
    main()
