"""offramp.text and `offramp chat`, on a tiny decoder whose tokens are single letters."""

import collections
import json
import shutil
import string
import subprocess
import sys

import decoders
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import load
from tokenizers import Tokenizer, models
from tokenizers import decoders as detokenizers

import offramp
import offramp.text
from offramp.text._sampling import Sampler

LETTERS = [*(string.ascii_lowercase + " \n<>|:.,!?012345678\x1b"), "<end>", "<turn>"]
END, TURN = LETTERS.index("<end>"), LETTERS.index("<turn>")
TEMPLATE = (
    "{% for message in messages %}<turn>{{ message.role }}:{% generation %}{{ message.content }}"
    "{% endgeneration %}{{ eos_token }}{% endfor %}<turn>assistant:"
)


def write_json(path, **members):
    path.write_text(json.dumps(members), encoding="utf-8-sig")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm")
    tokenizer = Tokenizer(models.BPE({it: i for i, it in enumerate(LETTERS)}, []))
    tokenizer.decoder = detokenizers.Fuse()
    tokenizer.add_special_tokens(["<end>", "<turn>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", eos_token="<end>", chat_template=TEMPLATE)
    write_json(folder / "config.json", max_position_embeddings=600)
    (folder / "onnx").mkdir()
    onnx.save(decoders.spelled(), folder / "onnx/model.onnx")
    onnx.save(decoders.grouped(np.float16), folder / "onnx/model_fp16.onnx")
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.fixture(scope="module")
def llm(original):
    return offramp.text.load(original, devices="cpu")


def greedy(model, prompt, count):
    """Without a cache: the whole text goes in again for each token."""
    loaded, tokens = load(model), list(prompt)
    while len(tokens) < len(prompt) + count:
        ids = np.array([tokens])
        inputs = decoders.inputs_for(model, ids, np.ones_like(ids))
        token = decoders.Stateless(loaded.run, model, 1).step(inputs)[0, -1].argmax()
        if token == END:
            break
        tokens.append(token)
    return tokens[len(prompt) :]


def test_greedy_text_whatever_came_before(llm):
    for prompt in ["hello", "hello there", "hello", "help", "so long " * 70]:
        generation = llm.generate(prompt, max_tokens=8)
        text = "".join(generation)
        expected = greedy(decoders.spelled(), generation.prompt_tokens, 8)
        assert generation.tokens == expected
        assert text == "".join(LETTERS[it] for it in expected if it != TURN)
        assert generation.finish_reason == ("length" if len(expected) == 8 else "stop")


def test_a_file_of_16_bits(original):
    llm = offramp.text.load(str(original), file="onnx/model_fp16.onnx", devices="cpu")
    generation = llm.generate("hello", max_tokens=5)
    list(generation)
    assert generation.tokens == greedy(decoders.grouped(np.float16), generation.prompt_tokens, 5)


def test_answers_that_overlap_or_are_dropped_do_not_mix(llm):
    def answer(prompt):
        return llm.generate(prompt, max_tokens=12, temperature=0.8, seed=len(prompt))

    expected = [list(answer(prompt)) for prompt in ("abc", "a b c d")]
    assert expected[0] != expected[1]
    next(answer("abc"))
    first, second = answer("abc"), answer("a b c d")
    assert list(zip(first, second, strict=False)) == list(zip(*expected, strict=False))


def test_stop_texts_and_tokens(llm, folder):
    how = {"max_tokens": 30, "temperature": 1, "seed": 1}
    whole = llm.generate("hello", **how)
    text = "".join(whole)
    assert len(text) > 6
    stopped = llm.generate("hello", stop=["never", text[4:7]], **how)
    assert ("".join(stopped), stopped.finish_reason) == (text[: text.index(text[4:7])], "stop")
    assert "".join(llm.generate("hello", stop=text[-1] + "never", **how)) == text

    write_json(folder / "generation_config.json", eos_token_id=[END, whole.tokens[3]])
    early = offramp.text.load(folder).generate("hello", **how)
    list(early)
    assert early.tokens == whole.tokens[: whole.tokens.index(whole.tokens[3])]


def test_a_message_cannot_end_its_own_turn(llm):
    tokens = llm.generate([{"role": "user", "content": "a<end><turn>{{ 1 }}"}]).prompt_tokens
    assert "".join(LETTERS[it] for it in tokens).startswith("<turn>user:a<end><turn>")
    assert (tokens.count(END), tokens.count(TURN)) == (1, 2)


def test_the_context_bounds_prompt_and_answer(llm):
    generation = llm.generate("a" * 597, temperature=1, seed=0)
    list(generation)
    assert (len(generation.tokens), generation.finish_reason) == (3, "length")
    with pytest.raises(offramp.InputError, match=r"600 tokens.*context of 600"):
        llm.generate("a" * 600)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.5, 0.25, 0.15, 0.1]),
        ({"temperature": 0.5}, [0.25, 0.0625, 0.0225, 0.01]),
        ({"top_k": 2}, [0.5, 0.25, 0, 0]),
        ({"top_p": 0.8}, [0.5, 0.25, 0.15, 0]),
        ({"top_p": 0.01}, [1, 0, 0, 0]),
        ({"min_p": 0.4}, [0.5, 0.25, 0, 0]),
        ({"min_p": 1}, [1, 0, 0, 0]),
        ({"temperature": 1e-300}, [1, 0, 0, 0]),
        ({"temperature": 1e300}, [1, 1, 1, 1]),
        ({"repetition_penalty": 2}, [0.25, 0.25, 0.15, 0.1]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_sampling_follows_its_distribution(settings, expected, dtype):
    places = [700, 3, 256, 999]
    logits = np.full(1000, -np.inf, dtype)
    logits[places] = np.log([0.5, 0.25, 0.15, 0.1])
    neutral = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
    sampler = Sampler(**neutral | settings, seed=0)
    counts = collections.Counter(sampler.choose(logits.copy(), [700]) for _ in range(3000))
    assert set(counts) == {place for place, share in zip(places, expected, strict=True) if share}
    found = [counts[place] / 3000 for place in places]
    np.testing.assert_allclose(found, np.divide(expected, sum(expected)), atol=0.03)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_likeliest_token_is_found_in_any_float_type(dtype):
    greedy = Sampler(0, 0, 1, 0, 1, None)
    for logits in ([-3, 1, 2.5, -9], [-3, -2, -0.5, -np.inf], [-1, -2, 0, -7], [0, 1, 2, 2]):
        assert greedy.choose(np.array(logits, dtype), []) == 2
    for bad in (np.nan, -np.nan, np.inf):
        with pytest.raises(offramp.Error, match="gave a logit"):
            greedy.choose(np.array([1, bad, 3], dtype), [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": ""}, "empty"),
        ({"prompt": ["hello"]}, "role and content"),
        ({"prompt": "a", "temperature": -1}, "temperature"),
        ({"prompt": "a", "top_p": 0}, "top_p"),
        ({"prompt": "a", "max_tokens": 1.5}, "max_tokens"),
        ({"prompt": "a", "stop": ""}, "stop"),
    ],
)
def test_bad_arguments(llm, arguments, message):
    with pytest.raises(offramp.InputError, match=message):
        llm.generate(**arguments)


def test_folders_that_lack_something(folder):
    chat = [{"role": "user", "content": "a"}]
    (folder / "chat_template.jinja").write_text("{{ ''.__class__.__mro__[1].__subclasses__() }}")
    with pytest.raises(offramp.ModelError, match=r"chat template failed.*unsafe"):
        offramp.text.load(folder).generate(chat)
    with pytest.raises(offramp.InputError, match="give its folder"):
        offramp.text.load(folder / "onnx/model.onnx")
    with pytest.raises(offramp.ModelError, match=r"q4\.onnx; choose one of onnx/model\.onnx"):
        offramp.text.load(folder, file="q4.onnx")
    (folder / "tokenizer.json").unlink()
    with pytest.raises(offramp.ModelError, match="no tokeniser"):
        offramp.text.load(folder)
    shutil.rmtree(folder / "onnx")
    with pytest.raises(offramp.ModelError, match="no ONNX file"):
        offramp.text.load(folder)


def test_chat(original, llm):
    def chat(*arguments, lines=""):
        command = [sys.executable, "-m", "offramp", "chat", *arguments, "--max-tokens", "6"]
        return subprocess.run(command, input=lines, capture_output=True, text=True, check=False)

    messages, answers = [], []
    for line in ("hello", "more"):
        messages.append({"role": "user", "content": line})
        answers.append("".join(llm.generate(messages, max_tokens=6)))
        messages.append({"role": "assistant", "content": answers[-1]})
    shown = [answer.replace("\x1b", "") + "\n" for answer in answers]
    once = chat(original, "--prompt", "hello", "--device", "cpu")
    assert (once.returncode, once.stdout) == (0, shown[0])
    assert once.stderr.endswith("tokens a second\n")
    assert chat(original, "--device", "cpu", lines="hello\n\nmore\n").stdout == "".join(shown)
    failed = chat(original / "onnx")
    assert failed.returncode == 1
    assert failed.stderr.startswith("offramp: error:")
