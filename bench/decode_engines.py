"""Language-model engines, for the table `decode`.

A job's inputs hold a `context`. With `count`, a run goes back to the end of the context, and
decodes so many tokens greedily. Without, it runs the context as a prompt. Both give the context's
last logits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from engines import Arrays, Job, Runner

PROMPT_CHUNK = 512


def runner(job: Job, prompt: Callable[[], Any], decode: Callable[[int, int], None]) -> Runner:
    """`decode` takes the first token and the count."""
    if "count" not in job.inputs:
        return lambda inputs: {"logits": prompt()}
    logits = prompt()

    def run(inputs: Arrays) -> Arrays:
        decode(int(logits.argmax()), inputs["count"])
        return {"logits": logits}

    return run


def offramp_decoder(job: Job) -> Runner:
    import offramp

    session = offramp.load(job.path / "model.onnx", ["cpu"], threads=job.threads).session()
    context = job.inputs["context"]

    def extend(tokens: Any, start: int) -> Any:
        mask = np.ones((1, start + len(tokens)), np.int64)
        inputs = {"input_ids": np.array([tokens]), "attention_mask": mask}
        return session.run(inputs, logits_to_keep=1)["logits"][0, 0]

    def prompt() -> Any:
        session.reset()
        starts = range(0, len(context), PROMPT_CHUNK)
        return [extend(context[start : start + PROMPT_CHUNK], start) for start in starts][-1]

    def decode(token: int, count: int) -> None:
        session.rewind(len(context))
        for length in range(len(context), len(context) + count):
            token = extend([token], length).argmax()

    return runner(job, prompt, decode)


def genai_decoder(job: Job) -> Runner:
    import onnxruntime_genai as genai

    config = genai.Config(str(job.path))
    threads = f'{{"intra_op_num_threads": {job.threads}}}'
    config.overlay(f'{{"model": {{"decoder": {{"session_options": {threads}}}}}}}')
    model = genai.Model(config)
    context = job.inputs["context"]
    longest = len(context) + job.inputs.get("count", 0) + 2
    settings = genai.GeneratorParams(model)
    settings.set_search_options(do_sample=False, min_length=longest, max_length=longest)
    generator = genai.Generator(model, settings)

    def prompt() -> Any:
        generator.rewind_to(0)
        generator.append_tokens(context)
        return np.array(generator.get_logits()).ravel()

    def decode(token: int, count: int) -> None:
        generator.rewind_to(len(context))
        generator.append_tokens([token])
        # The first call samples from the logits that are there, and each later one runs the model.
        for _ in range(count):
            generator.generate_next_token()

    return runner(job, prompt, decode)


def llama_cpp_decoder(job: Job) -> Runner:
    import llama_cpp

    context = job.inputs["context"].tolist()
    model = llama_cpp.Llama(
        str(job.path / "model.gguf"),
        n_ctx=len(context) + 64,
        n_threads=job.threads,
        n_threads_batch=job.threads,
        n_batch=PROMPT_CHUNK,
        flash_attn=job.options.get("flash_attention") == "on",
        verbose=False,
    )

    def extend(tokens: list[int]) -> Any:
        model.eval(tokens)
        found: Any = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return np.ctypeslib.as_array(found, (model.n_vocab(),))

    def prompt() -> Any:
        model.reset()
        return extend(context).copy()

    def decode(token: int, count: int) -> None:
        model.n_tokens = len(context)
        for _ in range(count):
            token = int(extend([token]).argmax())

    return runner(job, prompt, decode)
