"""Ranks sentences by how well they match a query, with a pretrained MiniLM.

    python examples/rank_sentences.py [QUERY [SENTENCE...]]

It needs the packages huggingface_hub and tokenizers 1, and downloads 90 MB the first time.
"""

import sys
import time

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

import offramp

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I make my neural network run faster?"
SENTENCES = [
    "The recipe calls for two eggs and a pinch of salt.",
    "Quantising a model's weights speeds up inference.",
    "She ran faster than anyone else in the marathon.",
    "A GPU can accelerate deep learning workloads.",
    "The train to the coast leaves at noon.",
]


def embed(
    model: offramp.Model, tokenizer: CompiledTokenizer, texts: list[str]
) -> NDArray[np.float32]:
    """One unit vector per text: the mean of its tokens' vectors."""
    rows = [tokenizer.encode(text).ids for text in texts]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row)] = row
    mask = (ids != 0).astype(np.int64)

    outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

    sums = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    query = sys.argv[1] if len(sys.argv) > 1 else QUERY
    sentences = sys.argv[2:] or SENTENCES
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None
    compiled = tokenizer.compile()
    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")

    start = time.perf_counter()
    model = offramp.load(path)
    loaded = time.perf_counter()
    # Two batch sizes and two lengths on the one loaded model.
    scores = embed(model, compiled, sentences) @ embed(model, compiled, [query])[0]
    done = time.perf_counter()

    print(f"Query: {query}")
    for score, sentence in sorted(zip(scores, sentences, strict=True), reverse=True):
        print(f"  {score:5.2f}  {sentence}")
    print(f"\nLoaded in {loaded - start:.2f} s, embedded in {1e3 * (done - loaded):.0f} ms.\n")
    print(model.explain())


if __name__ == "__main__":
    main()
