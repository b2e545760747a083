"""Passes over a whole vocabulary. On a GPU, NumPy's would take half as long as the token itself."""

import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import offramp

_NEGATIVE_INFINITY = np.float16(-np.inf).view(np.uint16)


def likeliest(logits: NDArray[Any]) -> int:
    """The position of the largest, or of a NaN."""
    if logits.dtype == np.float16 and logits.view(np.uint16).max() <= _NEGATIVE_INFINITY:
        # Floats without a sign are ordered as their bits are, with NaN last.
        bits = logits.view(np.int16)
        if bits[best := int(bits.argmax())] >= 0:
            return best
    return int(widened(logits).argmax())


def widened(logits: NDArray[Any]) -> NDArray[np.float32]:
    if logits.dtype == np.float32:
        return logits
    found: NDArray[np.float32] = _widener(logits.dtype).run({"x": logits})["y"]
    return found


class Weights:
    """The probabilities of the tokens, scaled so that the largest is 1.

    Attributes:
        blocks: In rows of `BLOCK`, the last of which is filled up with zeros.
    """

    BLOCK = 256

    def __init__(self, logits: NDArray[Any], largest: float, temperature: float) -> None:
        self.blocks = np.empty((-(-logits.size // self.BLOCK), self.BLOCK), np.float32)
        self.blocks[-1] = 0
        inputs = {
            "x": logits,
            "largest": np.array(largest, np.float32),
            "factor": np.array(1 / min(max(temperature, 1e-30), 1e30), np.float32),
        }
        _weigher(logits.dtype).run(inputs, out={"y": self.blocks.reshape(-1)[: logits.size]})

    def sums_above(self, floor: float) -> NDArray[np.float32]:
        """For each block, the sum of its weights that are larger than `floor`."""
        if floor == 0:
            return np.einsum("ij->i", self.blocks)  # type: ignore[no-any-return]
        inputs = {"x": self.blocks, "floor": np.array(floor, np.float32)}
        sums: NDArray[np.float32] = _summer().run(inputs)["y"]
        return sums


def _graph_of(dtype: np.dtype[Any], shape: list[int | str], *scalars: str) -> offramp.Graph:
    graph = offramp.Graph()
    graph.add_input("x", dtype, shape)
    for name in scalars:
        graph.add_input(name, np.float32, [])
    return graph


def _loaded(graph: offramp.Graph) -> offramp.Model:
    graph.add_output("y")
    return offramp.load(graph, "cpu", threads=1)


@cache
def _widener(dtype: np.dtype[Any]) -> offramp.Model:
    graph = _graph_of(dtype, ["tokens"])
    graph.add_node("Cast", ["x"], ["y"], {"to": np.float32})
    return _loaded(graph)


@cache
def _weigher(dtype: np.dtype[Any]) -> offramp.Model:
    graph = _graph_of(dtype, ["tokens"], "largest", "factor")
    graph.add_node("Cast", ["x"], ["wide"], {"to": np.float32})
    graph.add_node("Sub", ["wide", "largest"], ["shifted"])
    graph.add_node("Mul", ["shifted", "factor"], ["scaled"])
    graph.add_node("Exp", ["scaled"], ["y"])
    return _loaded(graph)


@cache
def _summer() -> offramp.Model:
    graph = _graph_of(np.dtype(np.float32), ["blocks", Weights.BLOCK], "floor")
    graph.add_node("Greater", ["x", "floor"], ["counts"])
    graph.add_node("Where", ["counts", "x", graph.add_constant("zero", np.float32(0))], ["kept"])
    graph.add_node(
        "ReduceSum", ["kept", graph.add_constant("axes", np.array([1]))], ["y"], {"keepdims": 0}
    )
    return _loaded(graph)


# A model that another thread was running cannot be used in the child of a fork.
for _make in (_widener, _weigher, _summer):
    os.register_at_fork(after_in_child=_make.cache_clear)
