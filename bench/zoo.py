"""The benchmark models, with seeded weights so that nothing needs downloading.

    python bench/zoo.py FOLDER [--batch N] [NAME...]

The zoo proper goes into FOLDER, and the rest into FOLDER/others, FOLDER/speech and FOLDER/decoder.
Exporting needs PyTorch, torchvision, timm and transformers.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

VOCABULARY = 30522

Example = dict[str, torch.Tensor]
Axes = dict[str, dict[int, str]]


class Exportable(torch.nn.Module):  # type: ignore[misc]
    """A network with plain tensors in and out."""

    outputs: tuple[str, ...] = ("y",)
    # Above zero if the output is rows of so many numbers, in an order that rounding may change.
    detection_width = 0

    def finish(self, found: Any) -> Any:
        """The steps after `forward` whose sizes depend on data, which no CUDA graph can hold."""
        return found

    def example(self, batch: int) -> Example:
        raise NotImplementedError

    def open_axes(self) -> Axes:
        raise NotImplementedError


class Vision(Exportable):
    calibration_batch = 8

    def __init__(self, net: Any, size: int = 224) -> None:
        super().__init__()
        self.size = size
        self.adopt(net)

    def adopt(self, net: Any) -> None:
        self.net = net
        for parameter in net.parameters():
            # torchvision starts ViT's head at zero, which would make any output check pass.
            if parameter.ndim > 1 and not parameter.any():
                torch.nn.init.normal_(parameter, std=0.02)
        self._calibrate_batch_norm()

    def forward(self, x: torch.Tensor) -> Any:
        return self.net(x)

    def example(self, batch: int) -> Example:
        return {"x": torch.randn(batch, 3, self.size, self.size)}

    def open_axes(self) -> Axes:
        return {name: {0: "batch"} for name in ("x", *self.outputs)}

    def _calibrate_batch_norm(self) -> None:
        """Gives batch norm real statistics; with the defaults, activations vanish."""
        kinds = torch.nn.BatchNorm2d, torch.nn.BatchNorm3d
        norms = [layer for layer in self.modules() if isinstance(layer, kinds)]
        self.eval()
        for layer in norms:
            layer.momentum = None
            layer.train()
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, std=0.1)
        if norms:
            with torch.no_grad():
                self(*self.example(self.calibration_batch).values())


class Detector(Vision):
    """Up to the raw boxes and scores: with seeded weights, suppression would have nothing to do."""

    outputs = ("boxes", "scores")

    def forward(self, x: torch.Tensor) -> Any:
        found = self.net.head(list(self.net.backbone(x).values()))
        return found["bbox_regression"], found["cls_logits"]


class Segmenter(Vision):
    def forward(self, x: torch.Tensor) -> Any:
        return self.net(x)["out"]


class Encoder(Exportable):
    def __init__(self, kind: str, tokens: int, **sizes: int) -> None:
        import transformers

        super().__init__()
        config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, **sizes)
        self.net = transformers.AutoModel.from_config(config)
        self.tokens = tokens

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.net(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    def example(self, batch: int) -> Example:
        mask = torch.ones(batch, self.tokens, dtype=torch.int64)
        mask[:, -8:] = 0
        return {"input_ids": torch.randint(VOCABULARY, mask.shape), "attention_mask": mask}

    def open_axes(self) -> Axes:
        return {name: {0: "batch", 1: "tokens"} for name in ("input_ids", "attention_mask", "y")}


class Speech(Exportable):
    """The encoder of Whisper-tiny, over ten seconds of sound."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        config = transformers.WhisperConfig(max_source_positions=500)
        self.net = transformers.WhisperModel(config).encoder

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(x).last_hidden_state

    def example(self, batch: int) -> Example:
        return {"x": torch.randn(batch, 80, 1000)}

    def open_axes(self) -> Axes:
        return {"x": {0: "batch"}, "y": {0: "batch"}}


class Gpt2(Exportable):
    """One step of decoding: `past_N` are the keys and values so far, and `present_N` the next."""

    CACHES = 24
    outputs = ("logits", *(f"present_{i}" for i in range(CACHES)))

    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.net = transformers.GPT2LMHeadModel(transformers.GPT2Config())

    def forward(self, tokens: Any, mask: Any, positions: Any, *past: Any) -> Any:
        import transformers

        cache = transformers.DynamicCache()
        for layer in range(self.CACHES // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        step = self.net(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = step.past_key_values.layers
        return step.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    def example(self, batch: int) -> Example:
        new, past = 3, 32
        return {
            "tokens": torch.randint(VOCABULARY, (batch, new)),
            "mask": torch.ones(batch, past + new, dtype=torch.int64),
            "positions": torch.arange(past, past + new).repeat(batch, 1),
            **{f"past_{i}": torch.randn(batch, 12, past, 64) for i in range(self.CACHES)},
        }

    def open_axes(self) -> Axes:
        return {
            **{name: {1: "new"} for name in ("tokens", "positions", "logits")},
            "mask": {1: "total"},
            **{f"past_{i}": {2: "past"} for i in range(self.CACHES)},
            **{f"present_{i}": {2: "total"} for i in range(self.CACHES)},
        }


Maker = Callable[[], Exportable]


def image_model(name: str, kind: type[Vision] = Vision, size: int = 224, **more: Any) -> Maker:
    def make() -> Exportable:
        import torchvision

        return kind(torchvision.models.get_model(name, weights=None, **more), size)

    return make


def timm_model(name: str) -> Maker:
    def make() -> Exportable:
        import timm

        return Vision(timm.create_model(name))

    return make


def bert(width: int, layers: int) -> Maker:
    return lambda: Encoder(
        "bert",
        128,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=12,
        intermediate_size=4 * width,
    )


MODELS: dict[str, Maker] = {
    "resnet50": image_model("resnet50"),
    "mobilenetv2": image_model("mobilenet_v2"),
    "efficientnet_b0": image_model("efficientnet_b0"),
    "vit_b16": image_model("vit_b_16"),
    "minilm": bert(width=384, layers=6),
    "bert_base": bert(width=768, layers=12),
    "others/resnet18": image_model("resnet18"),
    "others/resnext50": image_model("resnext50_32x4d"),
    "others/regnet_y_400mf": image_model("regnet_y_400mf"),
    "others/shufflenet_v2": image_model("shufflenet_v2_x1_0"),
    "others/mobilenetv3": image_model("mobilenet_v3_large"),
    "others/densenet121": image_model("densenet121"),
    "others/convnext_tiny": image_model("convnext_tiny"),
    "others/rexnet": timm_model("rexnet_100"),
    "others/ssdlite": image_model(
        "ssdlite320_mobilenet_v3_large", Detector, 320, weights_backbone=None
    ),
    "others/lraspp": image_model(
        "lraspp_mobilenet_v3_large", Segmenter, 320, weights_backbone=None
    ),
    "others/distilbert": lambda: Encoder("distilbert", 77),
    "others/electra_small": lambda: Encoder("electra", 201),
    "speech/whisper": Speech,
    "decoder/gpt2": Gpt2,
}


def build(name: str, batch: int = 1) -> tuple[Exportable, Example]:
    """The model in evaluation mode, and an input for it."""
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    return model, model.example(batch)


def export(model: Exportable, example: Example, path: Path) -> None:
    """Writes the model, with open sizes, and its input as `.npz` beside it."""
    import numpy as np

    partial = path.with_suffix(".partial")
    finishing = model.register_forward_hook(lambda _model, _inputs, found: model.finish(found))
    with warnings.catch_warnings(), finishing:
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(example.values()),
            str(partial),
            input_names=list(example),
            output_names=list(model.outputs),
            dynamic_axes=model.open_axes(),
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
    for name in arguments.names or MODELS:
        path = arguments.folder / f"{name}.onnx"
        if not path.exists():
            print(f"exporting {path}", flush=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            export(*build(name, arguments.batch), path)


if __name__ == "__main__":
    main()
