"""Writes a Llama as onnxruntime-genai's builder does, for machines that lack the builder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

# Gives a weight by its name in Transformers, and its shape there.
Weights = Callable[[str, tuple[int, ...]], NDArray[Any]]

BLOCK = 32


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    key_heads: int
    context: int
    rope_base: float = 10_000
    epsilon: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.width // self.heads


LLAMA_3_2_1B = Shape(128_256, 2048, 8192, 16, 32, 8, 4096, 500_000)
SMOLLM2_135M = Shape(49_152, 576, 1536, 30, 9, 3, 8192, 100_000)


def seeded(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Weights that keep the activations near 1."""
    noise = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
    return np.asarray(1 + noise / 10 if len(shape) == 1 else noise / shape[1] ** 0.5, np.float32)


def in_nibbles(matrix: NDArray[Any], dtype: DTypeLike) -> tuple[NDArray[Any], NDArray[Any]]:
    """The bytes and scales of rows in blocks, each with its largest weight at -8."""
    blocks = matrix.astype(np.float32).reshape(len(matrix), -1, BLOCK)
    largest = np.take_along_axis(blocks, np.abs(blocks).argmax(2)[..., None], 2)
    scales = (largest / -8).astype(dtype)
    levels = np.rint(blocks / np.where(scales == 0, 1, scales) + 8).clip(0, 15).astype(np.uint8)
    return levels[..., ::2] | levels[..., 1::2] << 4, scales[..., 0]


class _Writer:
    def __init__(
        self, weights: Weights, dtype: DTypeLike, four_bits: dict[str, int] | None
    ) -> None:
        self.weights, self.dtype, self.four_bits = weights, dtype, four_bits
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"weight{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, op: str, inputs: list[str], outputs: list[str] | None = None, **how: Any) -> str:
        outputs = outputs or [f"{op}{len(self.nodes)}"]
        is_microsoft = op.endswith(("NBits", "Quantized", "Attention")) or op.startswith("Skip")
        domain = "com.microsoft" if is_microsoft else ""
        self.nodes.append(helper.make_node(op, inputs, outputs, outputs[0], domain=domain, **how))
        return outputs[0]

    def pack(self, matrix: NDArray[Any]) -> list[str]:
        if self.four_bits is None:
            return [self.constant(matrix.T.astype(self.dtype))]
        return [self.constant(part) for part in in_nibbles(matrix, self.dtype)]

    def linear(self, x: str, shape: tuple[int, ...], packed: list[str], out: str = "") -> str:
        outputs = [out] if out else None
        if self.four_bits is None:
            return self.add("MatMul", [x, *packed], outputs)
        how = {"N": shape[0], "K": shape[1], "bits": 4, "block_size": BLOCK, **self.four_bits}
        return self.add("MatMulNBits", [x, *packed], outputs, **how)

    def project(self, x: str, depth: int, parts: dict[str, int]) -> str:
        matrix = np.concatenate([self.weights(f"{it}.weight", (parts[it], depth)) for it in parts])
        return self.linear(x, matrix.shape, self.pack(matrix))


def make_llama(
    shape: Shape,
    weights: Weights = seeded,
    dtype: DTypeLike = np.float32,
    four_bits: dict[str, int] | None = None,
    **attention: Any,
) -> onnx.ModelProto:
    """The embeddings are tied. `four_bits` and `attention` are further attributes of the ops."""
    it = _Writer(weights, dtype, four_bits)
    width, size, int32 = shape.width, shape.head_size, onnx.TensorProto.INT32
    one = it.constant(np.array([1]))
    filled = it.add("ReduceSum", ["attention_mask", one], keepdims=0)
    last = it.add("Cast", [it.add("Sub", [filled, one])], to=int32)
    total = it.add("Gather", [it.add("Shape", ["attention_mask"]), it.constant(np.array(1))])
    total = it.add("Cast", [total], to=int32)
    angles = np.arange(shape.context)[:, None] * shape.rope_base ** -(np.arange(0, size, 2) / size)
    turns = [it.constant(turn(angles).astype(dtype)) for turn in (np.cos, np.sin)]

    table_shape = (shape.vocabulary, width)
    table = it.pack(weights("model.embed_tokens.weight", table_shape))
    if four_bits is None:
        stream = it.add("Gather", [it.add("Transpose", table), "input_ids"])
    else:
        rows = it.add("Reshape", [table[0], it.constant(np.array([0, -1]))])
        stream = it.add("GatherBlockQuantized", [rows, "input_ids", table[1]], block_size=BLOCK)

    def norm(name: str, addend: str | None) -> str:
        nonlocal stream
        scale = it.constant(weights(f"{name}.weight", (width,)).astype(dtype))
        if addend is None:
            return it.add("SimplifiedLayerNormalization", [stream, scale], epsilon=shape.epsilon)
        inputs, stream = [stream, addend, scale], f"{name}.sum"
        outputs = [name, "", "", stream]
        return it.add("SkipSimplifiedLayerNormalization", inputs, outputs, epsilon=shape.epsilon)

    attention = {"num_heads": shape.heads, "kv_num_heads": shape.key_heads, **attention}
    caches, addend = [], None
    for layer in range(shape.layers):
        at = f"model.layers.{layer}"
        heads = {"q": shape.heads, "k": shape.key_heads, "v": shape.key_heads}
        parts = {f"{at}.self_attn.{name}_proj": count * size for name, count in heads.items()}
        x = it.project(norm(f"{at}.input_layernorm", addend), width, parts)
        caches += [f"{layer}.key", f"{layer}.value"]
        inputs = [x, "", "", *(f"past_key_values.{c}" for c in caches[-2:]), last, total, *turns]
        outputs = [f"{at}.attention", *(f"present.{c}" for c in caches[-2:])]
        x = it.add("GroupQueryAttention", inputs, outputs, do_rotary=1, **attention)
        x = it.project(x, width, {f"{at}.self_attn.o_proj": width})
        x = norm(f"{at}.post_attention_layernorm", x)
        gate, up = (
            it.project(x, width, {f"{at}.mlp.{p}_proj": shape.hidden}) for p in ("gate", "up")
        )
        x = it.add("Mul", [it.add("Mul", [gate, it.add("Sigmoid", [gate])]), up])
        addend = it.project(x, shape.hidden, {f"{at}.mlp.down_proj": width})
    it.linear(norm("model.norm", addend), table_shape, table, "logits")

    port, real = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ports = [
        port("input_ids", onnx.TensorProto.INT64, ["batch", "tokens"]),
        port("attention_mask", onnx.TensorProto.INT64, ["batch", "total"]),
        *(
            port(f"past_key_values.{c}", real, ["batch", shape.key_heads, "past", "size"])
            for c in caches
        ),
    ]
    results = [
        port("logits", real, ["batch", "tokens", shape.vocabulary]),
        *(port(f"present.{c}", real, ["batch", shape.key_heads, "total", "size"]) for c in caches),
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph(it.nodes, "llama", ports, results), opset_imports=opsets, ir_version=10
    )
    # One at a time, since a whole graph past 2 GB cannot be copied.
    for constant in it.constants:
        model.graph.initializer.add().CopyFrom(constant)
    return model
