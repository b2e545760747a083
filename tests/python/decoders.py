"""Small decoders in each of the forms that exporters write, and the stateless way to run them."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnx import helper, numpy_helper
from onnx_models import make_model, noise, parse

# On the module path, bench/cuda.py would hide NVIDIA's package of that name.
llama = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "bench/llama.py")))

VOCABULARY = 48
TINY = llama.Shape(VOCABULARY, width=64, hidden=96, layers=2, heads=4, key_heads=2, context=700)


def grouped(dtype=np.float32, **how):
    """With GroupQueryAttention, as onnxruntime-genai's builder writes it."""
    return llama.make_llama(TINY, dtype=dtype, **how)


def with_weights(model, dtype=np.float32, **shapes):
    for seed, (name, shape) in enumerate(shapes.items()):
        weight = noise(*shape, seed=seed) / shape[0] ** 0.5
        model.graph.initializer.append(numpy_helper.from_array(weight.astype(dtype), name))
    return model


def spelled(dtype=np.float32, extra_output=""):
    """With Concat, repeated key heads and a computed mask, as Optimum exports it."""
    real = "float" if dtype == np.float32 else "float16"
    model = parse(f"""decoder (int64[b, s] input_ids, int64[b, t] attention_mask,
            int64[b, s] position_ids,
            {real}[b, 2, p, 8] past_0_key, {real}[b, 2, p, 8] past_0_value)
        => (logits, present_0_key, present_0_value {extra_output})
        <int64[4] heads = {{0, 0, -1, 8}}, int64[3] merged = {{0, 0, 32}}, int64[1] i1 = {{1}},
         int64[1] i2 = {{2}}, int64[2] i12 = {{1, 2}}, int64[1] four = {{4}},
         int64[1] eight = {{8}}, int64[5] twice = {{1, 1, 2, 1, 1}},
         int64 zero = {{0}}, int64 one = {{1}},
         float visible32 = {{0}}, float hidden32 = {{-10000}}> {{
        word = Gather(words, input_ids)
        place = Gather(places, position_ids)
        x = Add(word, place)
        q2 = MatMul(x, wq)    q3 = Reshape(q2, heads)    q = Transpose<perm = [0, 2, 1, 3]>(q3)
        k2 = MatMul(x, wk)    k3 = Reshape(k2, heads)    k = Transpose<perm = [0, 2, 1, 3]>(k3)
        v2 = MatMul(x, wv)    v3 = Reshape(v2, heads)    v = Transpose<perm = [0, 2, 1, 3]>(v3)
        present_0_key = Concat<axis = 2>(past_0_key, k)
        present_0_value = Concat<axis = 2>(past_0_value, v)
        batch = Shape<end = 1>(x)
        rows = Shape<start = 2, end = 3>(present_0_key)
        whole = Concat<axis = 0>(batch, four, rows, eight)
        k5 = Unsqueeze(present_0_key, i2)      k6 = Expand(k5, twice)    keys = Reshape(k6, whole)
        v5 = Unsqueeze(present_0_value, i2)    v6 = Expand(v5, twice)    values = Reshape(v6, whole)
        old = Shape<start = 2, end = 3>(past_0_key)
        start = Squeeze(old)
        end = Squeeze(rows)
        columns = Range(zero, end, one)
        queries = Range(start, end, one)
        upright = Unsqueeze(queries, i1)
        causal = LessOrEqual(columns, upright)
        real = Cast<to = 9>(attention_mask)
        real4 = Unsqueeze(real, i12)
        seen = And(causal, real4)
        mask32 = Where(seen, visible32, hidden32)
        mask = CastLike(mask32, x)
        turned = Transpose<perm = [0, 1, 3, 2]>(keys)
        scores = MatMul(q, turned)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        mixed = MatMul(weights, values)
        y4 = Transpose<perm = [0, 2, 1, 3]>(mixed)
        y = Reshape(y4, merged)
        logits = MatMul(y, head)
    }}""")
    return with_weights(
        model,
        dtype,
        words=(VOCABULARY, 32),
        places=(TINY.context, 32),
        wq=(32, 32),
        wk=(32, 16),
        wv=(32, 16),
        head=(32, VOCABULARY),
    )


def merged():
    """An encoder's decoder with both branches, whose later runs give no cache of the encoder."""
    model = parse("""decoder (int64[b, s] input_ids, float[b, 1, e, 8] encoder_hidden_states,
            float[b, 1, p, 8] own, float[b, 1, eo, 8] cross, bool[1] use_cache_branch)
        => (logits, next_own, next_cross) <int64[1] i1 = {1}> {
        word = Gather(words, input_ids)
        x = Unsqueeze(word, i1)
        next_own, next_cross, used = If(use_cache_branch) <
            then_branch = later () => (a, b, c) {
                a = Concat<axis = 2>(own, x)
                b = Constant<value = float[0, 1, 1, 8] {}>()
                c = Identity(cross)
            },
            else_branch = first () => (d, e, f) {
                d = Identity(x)
                e = Tanh(encoder_hidden_states)
                f = Identity(e)
            }>
        all = Concat<axis = 2>(next_own, used)
        turned = Transpose<perm = [0, 1, 3, 2]>(all)
        scores = MatMul(x, turned)
        y4 = MatMul(scores, all)
        y = Squeeze(y4, i1)
        logits = MatMul(y, head)
    }""")
    names = {
        "own": "past_key_values.0.decoder.key",
        "cross": "past_key_values.0.encoder.key",
        "next_own": "present.0.decoder.key",
        "next_cross": "present.0.encoder.key",
    }
    rename(model.graph, names)
    return with_weights(model, words=(VOCABULARY, 8), head=(8, VOCABULARY))


def merged_attention():
    """The same with attention to its own cache, as Optimum exports Whisper."""

    def branch(name, key, value):
        return f"""{name} () => (out, k, v) <int64[1] i1 = {{1}}> {{
            word = Gather(words, input_ids)
            x = Unsqueeze(word, i1)
            squashed = Tanh(x)
            k = {key}
            v = {value}
            turned = Transpose<perm = [0, 1, 3, 2]>(k)
            scores = MatMul(x, turned)
            weights = Softmax(scores)
            y4 = MatMul(weights, v)
            y = Squeeze(y4, i1)
            out = MatMul(y, head)
        }}"""

    appended = ["Concat<axis = 2>(past_key, x)", "Concat<axis = 2>(past_value, squashed)"]
    model = parse(f"""decoder (int64[b, s] input_ids, float[b, 1, p, 8] past_key,
            float[b, 1, p, 8] past_value, bool[1] use_cache_branch)
        => (logits, present_key, present_value) {{
        logits, present_key, present_value = If(use_cache_branch) <
            then_branch = {branch("later", *appended)},
            else_branch = {branch("first", "Identity(x)", "Identity(squashed)")}>
    }}""")
    return with_weights(model, words=(VOCABULARY, 8), head=(8, VOCABULARY))


def rename(graph, names):
    for port in [*graph.input, *graph.output]:
        port.name = names.get(port.name, port.name)
    for node in graph.node:
        for ports in (node.input, node.output):
            ports[:] = [names.get(name, name) for name in ports]
        for attribute in node.attribute:
            rename(attribute.g, names) if attribute.HasField("g") else None


def recurrent():
    """A streaming model, whose batch axes have no names."""
    port = helper.make_tensor_value_info
    nodes = [
        helper.make_node("Transpose", ["x"], ["steps"], perm=[1, 0, 2]),
        helper.make_node("GRU", ["steps", "w", "r", "", "", "h"], ["y", "hN"], hidden_size=4),
    ]
    inputs = [port("x", 1, [None, None, 3]), port("h", 1, [1, None, 4])]
    return make_model(nodes, inputs, ["y", "hN"], {"w": noise(1, 12, 3), "r": noise(1, 12, 4)})


class Stateless:
    """Passes a decoder's caches in and out of `run`, which takes and gives dicts."""

    def __init__(self, run, model, batch):
        self.run = run
        self.state = {}
        for port in model.graph.input:
            if port.name.startswith("past_"):
                kind = port.type.tensor_type
                _, heads, _, size = (it.dim_value for it in kind.shape.dim)
                dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
                self.state[port.name] = np.zeros((batch, heads, 0, size or TINY.head_size), dtype)

    @property
    def length(self):
        return next(iter(self.state.values())).shape[2]

    def step(self, inputs):
        outputs = self.run(inputs | self.state)
        self.state = {
            name: outputs[name.replace("past_key_values", "present").replace("past", "present")]
            for name in self.state
        }
        return outputs["logits"]

    def rewind(self, length):
        self.state = {name: rows[:, :, :length] for name, rows in self.state.items()}


def inputs_for(model, ids, mask):
    inputs = {"input_ids": ids, "attention_mask": mask}
    if any(port.name == "position_ids" for port in model.graph.input):
        inputs["position_ids"] = (mask.cumsum(1) - 1).clip(0)[:, mask.shape[1] - ids.shape[1] :]
    return inputs


def tokens_after(model, length, count, batch=1, seed=0):
    ids = np.random.default_rng([seed, length]).integers(0, VOCABULARY, (batch, count))
    return inputs_for(model, ids, np.ones((batch, length + count), np.int64))
