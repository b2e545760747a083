"""Which models may have their requests joined: the analysis, set against what the models do."""

import re

import numpy as np
import onnx
import pytest
from small_models import parse

import offramp
from offramp.serve import Settings, create_app

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "w44": (4, 4),
    "w24": (2, 4),
    "v4": (4,),
    "token": (1, 1, 4),
    "filters": (4, 4, 3),
    "lstm": (2, 8, 4),
    "lstm_r": (2, 8, 2),
    "gru": (1, 6, 4),
    "gru_r": (1, 6, 2),
}
CONSTANTS = """<
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4},
    int64[1] minus = {-1}, int64[1] end = {9223372036854775807}, int64 i0 = {0}, int64 i1 = {1},
    int64[2] flat = {-1, 4}, int64[2] pairs = {-1, 32}, float step = {0.05}, uint8 middle = {128},
    int8[4, 2] bytes = {1, 2, 3, 4, -5, 6, 7, -8}, float[3] doubled = {1, 1, 2}, bool yes = {1},
    int64[6] margins = {0, 1, 0, 0, 1, 0}, int64[6] shift = {1, 0, 0, -1, 0, 0}, float nought = {0},
    int64[1] billion = {1000000000}
>"""
# The size of the batch and the shape of x, as exporters read them.
SIZES = "shape = Shape(x) n = Slice(shape, zero, one) count = Gather(shape, i0)"


def load(nodes, inputs="float[n, 4, 4] x"):
    """The last value is the output."""
    proto = onnx.load_from_string(parse(f"g ({inputs}) => () {CONSTANTS} {{ {SIZES} {nodes} }}"))
    for name, shape in WEIGHTS.items():
        weight = RANDOM.uniform(0.1, 1, shape).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    proto.graph.output.add().name = proto.graph.node[-1].output[0]
    return offramp.load(proto.SerializeToString(), "cpu", "allow")


def serve_batched(model):
    return create_app({"m": model}, Settings(max_batch=8))


def together_and_alone(model):
    x = np.random.default_rng(1).normal(size=(4, 4, 4)) * np.arange(1, 5)[:, None, None]
    (together,) = model.run({"x": x}).values()
    return together, np.concatenate([next(iter(model.run({"x": it[None]}).values())) for it in x])


INDEPENDENT = {
    "conv net": """c = Conv<pads = [1, 1]>(x, filters, v4) b = BatchNormalization(c, v4, v4, v4, v4)
        r = Relu(b) p, unused = MaxPool<kernel_shape = [2]>(r) a = GlobalAveragePool(p)
        f = Flatten(a) g = Gemm<transB = 1>(f, w24) y = Softmax(g)""",
    "decoder": """t = ConvTranspose(x, filters) r = Resize(t, , doubled)
        p = Pad<mode = "reflect">(r, margins) y = Slice(p, one, end, two)""",
    "slice to the end": "s = Slice(x, zero, billion) r = Reshape(s, shape) y = Add(r, s)",
    "norms": "a = InstanceNormalization(x, v4, v4) y = LayerNormalization<axis = 1>(a, v4)",
    "heads in the batch axis": """split = Concat<axis = 0>(n, four, two, two) h = Reshape(x, split)
        t = Transpose<perm = [0, 2, 1, 3]>(h) merged = Concat<axis = 0>(minus, four, two)
        q = Reshape(t, merged) k = Transpose<perm = [0, 2, 1]>(q) s = MatMul(q, k) p = Softmax(s)
        o = MatMul(p, q) back = Concat<axis = 0>(n, minus) y = Reshape(o, back)""",
    "time first": """t = Transpose<perm = [1, 0, 2]>(x) f = Reshape(t, flat) m = MatMul(f, w44)
        back = Concat<axis = 0>(four, n, four) r = Reshape(m, back)
        y = Transpose<perm = [1, 0, 2]>(r)""",
    "rows on the right": """f = Flatten(x) t = Transpose(f) s = Slice(t, zero, four)
        m = MatMul(w24, s) y = Transpose(m)""",
    "class token": """to = Concat<axis = 0>(n, one, four) c = Expand(token, to)
        j = Concat<axis = 1>(c, x) y = Gather<axis = 1>(j, i1)""",
    "mask": """ones = ConstantOfShape<value = float[1] {1}>(shape) tri = Trilu(ones)
        m = Greater(tri, nought) y = Where(m, x, step)""",
    "lookup": "i = ArgMax<axis = 2, keepdims = 0>(x) y = Gather(w44, i)",
    "top": "v, i = TopK(x, two) y = GatherElements<axis = 2>(x, i)",
    "gather by row": "i = ArgMax<axis = 2>(x) y = GatherND<batch_dims = 1>(x, i)",
    "scatter": """i = ArgMax<axis = 2>(x) u = ReduceMin(x, two)
        y = ScatterElements<axis = 2>(x, i, u)""",
    "sums": "c = CumSum(x, i1) y = ReduceMean(c, two)",
    "einsum": 'y = Einsum<equation = "bij,bkj->bik">(x, x)',
    "static quantisation": """q = QuantizeLinear(x, step, middle)
        m = MatMulInteger(q, bytes, middle) y = DequantizeLinear(m, step)""",
    "lstm": """t = Transpose<perm = [1, 0, 2]>(x)
        all, last = LSTM<hidden_size = 2, direction = "bidirectional">(t, lstm, lstm_r)
        y = Transpose<perm = [2, 0, 1, 3]>(all)""",
    "gru": "all, y = GRU<hidden_size = 2, layout = 1>(x, gru, gru_r) z = Relu(y)",
    "branches by a weight": """s = ReduceSum<keepdims = 0>(v4) c = Greater(s, nought)
        y = If<then_branch = t () => (float[] a) { a = Relu(x) },
               else_branch = e () => (float[] b) { b = Neg(x) }>(c)""",
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_batched(name):
    model = load(INDEPENDENT[name])
    serve_batched(model)
    np.testing.assert_allclose(*together_and_alone(model), rtol=1e-4, atol=1e-5)


# The node at fault gives `bad`.
MIXED = {
    "dynamic quantisation": "bad, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(bad, s, z)",
    "mean": "bad = ReduceMean(x, zero) y = Sub(x, bad)",
    "largest of all": "bad = ReduceMax(x) y = Div(x, bad)",
    "softmax": "bad = Softmax<axis = 0>(x)",
    "softmax after a transpose": "t = Transpose(x) bad = Softmax(t) y = Transpose(bad)",
    "norm": "bad = LayerNormalization<axis = 0>(x, v4)",
    "training": "bad, m, v = BatchNormalization<training_mode = 1>(x, v4, v4, v4, v4)",
    "running sum": "bad = CumSum(x, i0)",
    "first row": "bad = Gather(x, i0) y = Add(x, bad)",
    "slice": "bad = Slice(x, zero, one) y = Add(x, bad)",
    "first rows": "bad = Slice(x, zero, two) m = ReduceMax(bad, zero) y = Add(x, m)",
    "reversal": "far = Neg(end) bad = Slice(x, minus, far, zero, minus)",
    "shift": "bad = Pad(x, shift)",
    "sorting": "bad, i = TopK<axis = 0>(x, n)",
    "pairs of rows": "f = Flatten(x) t = Transpose(f) bad = MatMul(f, t) y = MatMul(bad, f)",
    "sum in a product": "f = Flatten(x) t = Transpose(f) bad = MatMul(t, f) y = MatMul(f, bad)",
    "rows as channels": """t = Transpose<perm = [1, 2, 0]>(x) bad = Conv<pads = [1, 1]>(t, filters)
        y = Transpose<perm = [2, 0, 1]>(bad)""",
    "reshape in place of a transpose": """to = Concat<axis = 0>(four, n, four) bad = Reshape(x, to)
        y = Transpose<perm = [1, 0, 2]>(bad)""",
    "two orders of rows": """a = Reshape(x, flat) t = Transpose<perm = [1, 0, 2]>(x)
        b = Reshape(t, flat) bad = Add(a, b) y = Reshape(bad, shape)""",
    "batch size": "bad = Mul(count, count) f = Cast<to = 1>(bad) y = Div(x, f)",
    "batch size as a start": "e = Add(n, one) bad = Slice(x, n, e, two) y = ReduceSum(bad, two)",
    "row numbers": """bad = Range(i0, count, i1) f = Cast<to = 1>(bad) t = Transpose(x)
        a = Add(t, f) y = Transpose(a)""",
    "positions in the batch": "p, bad = MaxPool<kernel_shape = [2]>(x) y = Neg(bad)",
    "noise": "bad = RandomUniformLike<seed = 1.0>(x)",
    "repeats": "r = Concat<axis = 0>(one, n, one) bad = Tile(x, r) y = ReduceSum(bad, one)",
    "in a branch": """s = ReduceSum<keepdims = 0>(v4) c = Greater(s, nought)
        y = If<then_branch = t () => (float[] bad) { bad = Softmax<axis = 0>(x) },
               else_branch = e () => (float[] b) { b = Neg(x) }>(c)""",
    "in a loop": """y = Loop(two, yes, x) <body = b (int64 i, bool go, float[] h)
        => (bool on, float[] bad) { on = Identity(go) bad = CumSum(h, i0) }>""",
    "scan over rows": """s, bad = Scan<num_scan_inputs = 1,
        body = b (float[4, 4] h, float[4, 4] row)
        => (float[4, 4] sum, float[4, 4] out) { sum = Add(h, row) out = Identity(sum) }>(w44, x)
        y = Relu(bad)""",
}
NAMED_OTHERWISE = {"positions in the batch": "p", "scan over rows": "s"}


@pytest.mark.parametrize("name", MIXED)
def test_rows_that_affect_one_another_are_refused_by_their_node(name):
    model = load(MIXED[name])
    assert not np.allclose(*together_and_alone(model), atol=1e-3)
    with pytest.raises(offramp.InputError, match=f"node '{NAMED_OTHERWISE.get(name, 'bad')}' "):
        serve_batched(model)
    create_app({"m": model})


@pytest.mark.parametrize(
    ("nodes", "inputs", "cause"),
    [
        ("y = Add(x, z)", "float[n, 4] x, float[4] z", "but 'z' is float32[4]"),
        ("y = Add(x, z)", "float[n, 4] x, float[m, 4] z", "but 'z' is float32[m, 4]"),
        ("y = Relu(x)", "float[n, n] x", "but 'x' is float32[n, n]"),
        ("y = Transpose(x)", "float[n, 4] x", "'y' of node 'y' (Transpose) is float32[4, n]"),
        ("y = Reshape(x, flat)", "float[n, 8] x", "in all outputs, but 'y'"),
        ("y = Reshape(x, pairs)", "float[n, 16] x", "node 'y' (Reshape)"),
        ("y = Add(x, w44)", "float[n, 4] x", "node 'y' (Add)"),
        ("y = NonZero(x)", "float[n, 4] x", "node 'y' (NonZero)"),
        ("s = SplitToSequence(x) y = ConcatFromSequence<axis = 0>(s)", "float[n, 4] x", "node 's'"),
    ],
)
def test_what_cannot_be_split_into_rows_is_refused(nodes, inputs, cause):
    with pytest.raises(offramp.InputError, match=re.escape(cause)):
        serve_batched(load(nodes, inputs))


def test_a_classifier_that_ends_in_maps_has_independent_rows():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>
        g (float[n, 2] x) => (int64[n] label, seq(map(int64, float)) chances) {
            label, scores = ai.onnx.ml.LinearClassifier<coefficients = [1.0, 2.0, 3.0, 4.0],
                intercepts = [0.0, 1.0], classlabels_ints = [3, 5], post_transform = "SOFTMAX">(x)
            chances = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 5]>(scores)
        }""")
    assert offramp.load(model.SerializeToString(), "cpu", "allow")._why_rows_may_mix() is None


def random_step(random, x, earlier):
    """The nodes of one step on a value of rank 3. Most such steps move or mix some axis."""
    axis, order = random.integers(3), random.permutation(3).tolist()
    axes = ["zero", "one", "two"][axis]
    sizes = random.permutation(["n", *random.choice(["two", "four", "one", "minus"], 2)])
    steps = [
        f"Transpose<perm = {order}>({x})",
        f"Reshape({x}, {x}_to)",
        f"Reshape({x}, shape)",
        f"Softmax<axis = {axis}>({x})",
        f"ReduceMax({x}, {axes})",
        f"Slice({x}, zero, two, {axes})",
        f"Gather<axis = {axis}>({x}, minus)",
        f"Concat<axis = {axis}>({x}, {earlier})",
        f"Expand({x}, {x}_to)",
        f"Sub({x}, {earlier})",
        f"Mul({x}, w44)",
        f"MatMul({x}, {earlier})",
    ]
    return f"{x}_to = Concat<axis = 0>({', '.join(sizes)}) {x}_ = {random.choice(steps)}"


def test_whatever_random_graph_is_accepted_has_independent_rows():
    random, accepted, refused = np.random.default_rng(2), 0, 0
    for _ in range(600):
        names = ["x" + "_" * i for i in range(random.integers(2, 6))]
        steps = [
            random_step(random, it, random.choice(names[: i + 1])) for i, it in enumerate(names)
        ]
        try:
            model = load(" ".join(steps))
        except offramp.ModelError:
            continue
        if model._why_rows_may_mix():
            refused += 1
            continue
        try:
            together, alone = together_and_alone(model)
        except offramp.InputError:
            continue
        accepted += 1
        np.testing.assert_allclose(together, alone, rtol=1e-4, atol=1e-4, err_msg=str(steps))
    assert accepted > 20 and refused > 20


def test_a_custom_op_is_refused():
    op = offramp.CustomOp("Relu", lambda x: [x], lambda x: [x - x.mean()])
    model = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }")
    with pytest.raises(offramp.InputError, match=r"node 'y' \(Relu\)"):
        serve_batched(offramp.load(model, "cpu", custom_ops=[op]))
