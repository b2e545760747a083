"""Exports pretrained models for test_real_models.py: python export.py FOLDER [NAME...]

Needs torch, transformers, timm, onnxscript and huggingface_hub. Each model is written once by each
of PyTorch's exporters, as FOLDER/NAME_EXPORTER.onnx.
"""

import shutil
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

GPT2_LAYERS = 12


class Wrapped(torch.nn.Module):
    """Gives a model a plain signature of tensors."""

    def __init__(self, model, call):
        super().__init__()
        self.model = model.eval()
        self.call = call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def vit():
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    inputs = {"pixels": (torch.randn(2, 3, 224, 224), {0: "batch"})}
    return Wrapped(model, lambda m, pixels: m(pixels).logits), inputs


def detr():
    def call(model, pixels):
        result = model(pixels)
        return result.logits, result.pred_boxes

    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Wrapped(model, call), {"pixels": (torch.randn(1, 3, 256, 320), {2: "h", 3: "w"})}


def whisper():
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder():
    inputs = {"features": (torch.randn(1, 80, 3000), {})}
    return Wrapped(whisper().model.encoder, lambda m, x: m(x).last_hidden_state), inputs


def whisper_decoder():
    def call(model, tokens, audio):
        mask = torch.ones_like(tokens)
        return model(
            decoder_input_ids=tokens,
            decoder_attention_mask=mask,
            encoder_outputs=(audio,),
            use_cache=False,
        ).logits

    inputs = {
        "tokens": (torch.tensor([[50258, 50259, 50359]]), {1: "length"}),
        "audio": (torch.randn(1, 1500, 384), {}),
    }
    return Wrapped(whisper(), call), inputs


def gpt2():
    def call(model, tokens, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(GPT2_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    inputs = {
        "tokens": (torch.tensor([[464, 3290, 318]]), {1: "length"}),
        "mask": (torch.ones(1, 7, dtype=torch.int64), {1: "total"}),
        "positions": (torch.tensor([[4, 5, 6]]), {1: "length"}),
    }
    for i in range(2 * GPT2_LAYERS):
        inputs[f"past_{i}"] = (torch.randn(1, 12, 4, 64), {2: "past"})
    model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    return Wrapped(model, call), inputs


def export(module, inputs, folder, name):
    examples = tuple(example for example, _ in inputs.values())
    axes = {port: open_axes for port, (_, open_axes) in inputs.items()}
    shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
    for exporter, options in {
        "torchscript": {"dynamo": False, "dynamic_axes": axes, "opset_version": 17},
        "dynamo": {"dynamo": True, "dynamic_shapes": (shapes,)},
    }.items():
        path = folder / f"{name}_{exporter}.onnx"
        if not path.exists():
            torch.onnx.export(module.eval(), examples, path, input_names=list(inputs), **options)


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    makers = {make.__name__: make for make in (vit, detr, whisper_encoder, whisper_decoder, gpt2)}
    for name in sys.argv[2:] or ["piper", "kokoro", *makers]:
        if name == "piper":
            voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
            shutil.copy(hf_hub_download("rhasspy/piper-voices", voice), folder / "piper.onnx")
        elif name == "kokoro":
            source = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"
            shutil.copy(hf_hub_download(*source), folder / "kokoro.onnx")
        else:
            export(*makers[name](), folder, name)


if __name__ == "__main__":
    main()
