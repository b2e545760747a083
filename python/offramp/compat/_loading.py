"""Loads a model as a session's options say."""

import os
from pathlib import Path
from typing import Any

import offramp
from offramp.compat import _errors
from offramp.compat._options import SessionOptions, load_keywords
from offramp.compat._ports import Outline, read_outline

# Those of `offramp.load` that the written model depends on.
_GRAPH_KEYWORDS = ("outputs", "shapes", "optimize", "limits", "preprocess", "disable", "custom_ops")


def load(
    source: Any, options: SessionOptions, given: dict[str, Any]
) -> tuple[offramp.Model, Outline]:
    """`given` has keywords of `offramp.load`, which take precedence over the options."""
    if options._is_load_cancelled:
        raise _errors.ModelLoadCanceled("the session's options cancel the load")
    found = read_outline(source, options._sizes_by_name, options._sizes_by_denotation)
    outline = found or Outline()
    for name in given.get("preprocess") or ():
        outline.inputs.pop(name, None)
        outline.overrides.pop(name, None)
    # A whole shape is pinned at the load. Single axes are checked at each run.
    shapes = {
        name: outline.inputs[name].shape
        for name in outline.overrides
        if all(isinstance(size, int) for size in outline.inputs[name].shape)
    }
    keywords = {
        **load_keywords(options),
        **given,
        "shapes": {**shapes, **(given.get("shapes") or {})},
    }
    try:
        model = offramp.load(source, **keywords)
    except offramp.ModelError as error:
        if isinstance(source, str | os.PathLike) and not Path(source).exists():
            raise _errors.NoSuchFile(*error.args) from None
        raise (_errors.InvalidGraph if found else _errors.InvalidProtobuf)(*error.args) from None
    if not found and (options._sizes_by_name or options._sizes_by_denotation):
        raise _errors.NotImplemented("free dimensions can be overridden only in an ONNX model")
    if weights := _used_weights(model, options):
        model.set_weights(weights)
    if path := options.optimized_model_filepath:
        if weights or shapes.keys() != outline.overrides.keys():
            raise _errors.NotImplemented(
                "optimized_model_filepath: the file cannot hold added initializers, "
                "or overrides that fix only some of an input's axes"
            )
        if Path(path).suffix == ".ort":
            raise _errors.NotImplemented("optimized_model_filepath: Offramp writes ONNX, not .ort")
        offramp.optimize(source, path, **{k: keywords[k] for k in _GRAPH_KEYWORDS if k in keywords})
    return model, outline


def _used_weights(model: offramp.Model, options: SessionOptions) -> dict[str, Any]:
    """One set of options may serve several models, so each takes only the weights that it has."""
    names = {info.name for info in model.weights} if options._weights else set()
    return {name: value for name, value in options._weights.items() if name in names}
