"""The benchmark models, with seeded weights so that nothing needs downloading.

    python bench/zoo.py FOLDER [--batch N] [NAME...]

Exporting needs PyTorch, torchvision and transformers.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

IMAGE_SIZE = 224
TOKENS = 128
VOCABULARY = 30522

Example = dict[str, torch.Tensor]


def image_model(name: str) -> Callable[[], Any]:
    def build() -> Any:
        import torchvision

        model = torchvision.models.get_model(name, weights=None)
        for parameter in model.parameters():
            # torchvision starts ViT's head at zero, which would make any output check pass.
            if parameter.ndim > 1 and not parameter.any():
                torch.nn.init.normal_(parameter, std=0.02)
        calibrate_batch_norm(model)
        return model

    return build


def calibrate_batch_norm(model: Any) -> None:
    """Gives batch norm real statistics; with the defaults, activations vanish."""
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    model.eval()
    for layer in norms:
        layer.momentum = None
        layer.train()
        torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
        torch.nn.init.normal_(layer.bias, std=0.1)
    if norms:
        with torch.no_grad():
            model(torch.randn(8, 3, IMAGE_SIZE, IMAGE_SIZE))


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """BERT with plain tensors in and out."""

    def __init__(self, width: int, layers: int) -> None:
        import transformers

        super().__init__()
        config = transformers.BertConfig(
            vocab_size=VOCABULARY,
            hidden_size=width,
            num_hidden_layers=layers,
            num_attention_heads=12,
            intermediate_size=4 * width,
        )
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


MODELS: dict[str, Callable[[], Any]] = {
    "resnet50": image_model("resnet50"),
    "mobilenetv2": image_model("mobilenet_v2"),
    "efficientnet_b0": image_model("efficientnet_b0"),
    "vit_b16": image_model("vit_b_16"),
    "minilm": lambda: Encoder(width=384, layers=6),
    "bert_base": lambda: Encoder(width=768, layers=12),
}


def build(name: str, batch: int = 1) -> tuple[Any, Example]:
    """The model in evaluation mode, and an input for it."""
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    if not isinstance(model, Encoder):
        return model, {"x": torch.randn(batch, 3, IMAGE_SIZE, IMAGE_SIZE)}
    mask = torch.ones(batch, TOKENS, dtype=torch.int64)
    mask[:, -8:] = 0
    return model, {"input_ids": torch.randint(VOCABULARY, (batch, TOKENS)), "attention_mask": mask}


def export(model: Any, example: Example, path: Path) -> None:
    """Writes the model, with an open batch size (and length), and its input as `.npz` beside it."""
    import numpy as np

    axes = {0: "batch", 1: "tokens"} if isinstance(model, Encoder) else {0: "batch"}
    partial = path.with_suffix(".partial")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(example.values()),
            str(partial),
            input_names=list(example),
            output_names=["y"],
            dynamic_axes=dict.fromkeys([*example, "y"], axes),
            opset_version=17,
            dynamo=False,
        )
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in example.items()}
    np.savez(path.with_suffix(".npz"), **arrays)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports the benchmark models to ONNX.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(MODELS)}")
    parser.add_argument("--batch", type=int, default=1, help="of the saved input")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or MODELS:
        path = arguments.folder / f"{name}.onnx"
        if not path.exists():
            print(f"exporting {path}", flush=True)
            export(*build(name, arguments.batch), path)


if __name__ == "__main__":
    main()
