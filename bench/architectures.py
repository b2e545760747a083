"""Networks beyond classifiers and text encoders, for bench/cuda.py. Weights are seeded.

Each is exported at one size, and gives one tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torchvision
from torch import nn
from torch.nn import functional
from zoo import Axes, Example, Exportable, Maker, Vision

Call = Callable[..., torch.Tensor]


class Fixed(Vision):
    """`call(net, *inputs)`, for inputs with these shapes after the batch."""

    calibration_batch = 2

    def __init__(self, net: Any, *shapes: tuple[int, ...], call: Call | None = None) -> None:
        Exportable.__init__(self)
        self.shapes = shapes
        self.call = call or nn.Module.__call__
        self.adopt(net)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.call(self.net, *inputs)

    def example(self, batch: int) -> Example:
        return {f"x{i}": torch.randn(batch, *shape) for i, shape in enumerate(self.shapes)}

    def open_axes(self) -> Axes:
        return {}


class Layers(nn.ModuleDict):  # type: ignore[misc]
    def __init__(self, **layers: Any) -> None:
        super().__init__(layers)


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = True) -> Any:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)


class Residual(Layers):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            first=nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), conv(inputs, outputs)),
            time=nn.Sequential(nn.SiLU(), nn.Linear(1280, outputs)),
            second=nn.Sequential(nn.GroupNorm(32, outputs), nn.SiLU(), conv(outputs, outputs)),
            skip=conv(inputs, outputs, 1) if inputs != outputs else nn.Identity(),
        )

    def forward(self, x: Any, time: Any) -> Any:
        return self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])


class Attention(Layers):
    def __init__(self, width: int, context: int) -> None:
        super().__init__(
            norm=nn.LayerNorm(width),
            query=nn.Linear(width, width, bias=False),
            key=nn.Linear(context, width, bias=False),
            value=nn.Linear(context, width, bias=False),
            out=nn.Linear(width, width),
        )

    def forward(self, x: Any, context: Any = None) -> Any:
        own = self.norm(x)
        context = own if context is None else context
        parts = self.query(own), self.key(context), self.value(context)
        heads = [it.reshape(*it.shape[:2], 8, -1).transpose(1, 2) for it in parts]
        mixed = functional.scaled_dot_product_attention(*heads)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


class DiffusionBlock(Layers):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(
            residual=Residual(inputs, width),
            enter=nn.Sequential(nn.GroupNorm(32, width), conv(width, width, 1)),
            to_itself=Attention(width, width),
            to_text=Attention(width, 768),
            widen=nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width)),
            narrow=nn.Linear(4 * width, width),
            leave=conv(width, width, 1),
        )

    def forward(self, x: Any, time: Any, text: Any) -> Any:
        x = self.residual(x, time)
        tokens = self.to_text(self.to_itself(self.enter(x).flatten(2).transpose(1, 2)), text)
        value, gate = self.widen(tokens).chunk(2, dim=-1)
        tokens = tokens + self.narrow(value * functional.gelu(gate))
        return x + self.leave(tokens.transpose(1, 2).reshape(x.shape))


class Unet(Layers):
    """Stable Diffusion's blocks, one for each of three levels on the way down and up."""

    def __init__(self) -> None:
        super().__init__(
            stem=conv(4, 320),
            down=nn.ModuleList(DiffusionBlock(*it) for it in ((320, 320), (320, 640), (640, 640))),
            shrink=nn.ModuleList(conv(it, it, 3, 2) for it in (320, 640)),
            grow=nn.ModuleList(conv(640, 640) for _ in range(2)),
            up=nn.ModuleList(DiffusionBlock(*it) for it in ((1280, 640), (960, 320))),
            head=nn.Sequential(nn.GroupNorm(32, 320), nn.SiLU(), conv(320, 4)),
        )

    def forward(self, x: Any, time: Any, text: Any) -> Any:
        x = self.stem(x)
        skips = []
        for block, shrink in zip(self.down, self.shrink, strict=False):
            skips.append(block(x, time, text))
            x = shrink(skips[-1])
        x = self.down[-1](x, time, text)
        for block, grow in zip(self.up, self.grow, strict=True):
            x = grow(functional.interpolate(x, scale_factor=2.0))
            x = block(torch.cat([x, skips.pop()], 1), time, text)
        return self.head(x)


class DenseBlock(nn.ModuleList):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(conv(64 + 32 * i, 32 if i < 4 else 64) for i in range(5))

    def forward(self, x: Any) -> Any:
        *layers, last = self
        parts = [x]
        for layer in layers:
            parts.append(functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
        return last(torch.cat(parts, 1)) * 0.2 + x


class Upscaler(Layers):
    """Real-ESRGAN with six blocks, which enlarges four times."""

    def __init__(self) -> None:
        def twice() -> list[Any]:
            return [nn.Upsample(scale_factor=2.0), conv(64, 64), nn.LeakyReLU(0.2)]

        super().__init__(
            stem=conv(3, 64),
            blocks=nn.ModuleList(
                nn.Sequential(*(DenseBlock() for _ in range(3))) for _ in range(6)
            ),
            join=conv(64, 64),
            head=nn.Sequential(*twice(), *twice(), conv(64, 64), nn.LeakyReLU(0.2), conv(64, 3)),
        )

    def forward(self, x: Any) -> Any:
        x = first = self.stem(x)
        for block in self.blocks:
            x = block(x) * 0.2 + x
        return self.head(first + self.join(x))


def unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Any:
    return nn.Sequential(
        conv(inputs, outputs, size, stride, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


class CrossStage(Layers):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, adds: bool = False) -> None:
        half = outputs // 2
        super().__init__(
            enter=unit(inputs, outputs, 1),
            blocks=nn.ModuleList(
                nn.Sequential(unit(half, half), unit(half, half)) for _ in range(depth)
            ),
            leave=unit((2 + depth) * half, outputs, 1),
        )
        self.adds = adds

    def forward(self, x: Any) -> Any:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.adds else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Yolo(Layers):
    """YOLOv8s. Gives the corners of 8,400 boxes, and their scores for 80 classes."""

    def __init__(self) -> None:
        def stage(width: int, depth: int) -> Any:
            return nn.Sequential(
                unit(width // 2, width, 3, 2), CrossStage(width, width, depth, adds=True)
            )

        def heads(hidden: int, outputs: int) -> Any:
            return nn.ModuleList(
                nn.Sequential(unit(it, hidden), unit(hidden, hidden), conv(hidden, outputs, 1))
                for it in (128, 256, 512)
            )

        super().__init__(
            fine=nn.Sequential(unit(3, 32, 3, 2), stage(64, 1), stage(128, 2)),
            middle=stage(256, 2),
            coarse=nn.Sequential(stage(512, 1), unit(512, 256, 1)),
            pooled=unit(1024, 512, 1),
            up=nn.ModuleList([CrossStage(768, 256), CrossStage(384, 128)]),
            shrink=nn.ModuleList([unit(128, 128, 3, 2), unit(256, 256, 3, 2)]),
            down=nn.ModuleList([CrossStage(384, 256), CrossStage(768, 512)]),
            boxes=heads(64, 64),
            classes=heads(128, 80),
        )
        strides = (8, 16, 32)
        cells = [
            (x, y, s) for s in strides for y, x in itertools.product(range(640 // s), repeat=2)
        ]
        self.register_buffer("cells", torch.tensor(cells).T + torch.tensor([[0.5], [0.5], [0]]))
        self.register_buffer("bins", torch.arange(16.0)[:, None])

    def features(self, x: Any) -> list[Any]:
        fine = self.fine(x)
        middle = self.middle(fine)
        pools = [self.coarse(middle)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        rising = [self.pooled(torch.cat(pools, 1))]
        for block, skip in zip(self.up, (middle, fine), strict=True):
            grown = functional.interpolate(rising[-1], scale_factor=2.0)
            rising.append(block(torch.cat([grown, skip], 1)))
        maps = [rising.pop()]
        for block, shrink in zip(self.down, self.shrink, strict=True):
            maps.append(block(torch.cat([shrink(maps[-1]), rising.pop()], 1)))
        return maps

    def forward(self, x: Any) -> Any:
        levels = zip(self.features(x), self.boxes, self.classes, strict=True)
        raw = torch.cat([torch.cat([a(it), b(it)], 1).flatten(2) for it, a, b in levels], 2)
        sides, logits = raw.split([64, 80], 1)
        sides = (sides.unflatten(1, (4, 16)).softmax(2) * self.bins).sum(2)
        centres, strides = self.cells[:2], self.cells[2:]
        corners = torch.cat([centres - sides[:, :2], centres + sides[:, 2:]], 1) * strides
        return torch.cat([corners, logits.sigmoid()], 1)


class Suppressing(Fixed):
    """Keeps the boxes of the first image that pass a threshold and survive suppression."""

    detection_width = 6

    def __init__(self) -> None:
        super().__init__(Yolo(), (3, 640, 640))
        with torch.no_grad():  # A photo leaves some hundred candidates.
            scores = self.net(torch.randn(1, 3, 640, 640))[0, 4:].amax(0)
        self.threshold = float(scores.topk(300).values[-1])

    def finish(self, found: torch.Tensor) -> torch.Tensor:
        rows = found[0].T.float()
        scores, classes = rows[:, 4:].max(1)
        rows = torch.cat([rows[:, :4], scores[:, None], classes[:, None].float()], 1)
        rows = rows[scores > self.threshold]
        return rows[torchvision.ops.nms(rows[:, :4] + 4096 * rows[:, 5:], rows[:, 4], 0.7)]


class RtDetr(Fixed):
    """Gives the box and the score of the 300 best pairs of a query and a class."""

    detection_width = 5

    def __init__(self) -> None:
        import transformers

        config = transformers.RTDetrConfig(num_labels=80, freeze_backbone_batch_norms=False)
        super().__init__(transformers.RTDetrForObjectDetection(config), (3, 640, 640))

    def forward(self, *inputs: torch.Tensor) -> Any:
        found = self.net(*inputs)
        scores, best = found.logits.sigmoid().flatten(1).topk(300)
        queries = (best // found.logits.shape[2])[..., None].expand(-1, -1, 4)
        centres, sizes = found.pred_boxes.gather(1, queries).chunk(2, 2)
        return torch.cat([centres - sizes / 2, centres + sizes / 2, scores[..., None]], 2)


def hidden_states(net: Any, x: Any) -> Any:
    return net(x).last_hidden_state


def from_torchvision(
    name: str, shape: tuple[int, ...], call: Call | None = None, **more: Any
) -> Maker:
    def make() -> Exportable:
        return Fixed(torchvision.models.get_model(name, weights=None, **more), shape, call=call)

    return make


def from_timm(name: str, size: int, **more: Any) -> Maker:
    def make() -> Exportable:
        import timm

        return Fixed(timm.create_model(name, **more), (3, size, size))

    return make


def from_transformers(
    name: str, shape: tuple[int, ...], call: Call | None = None, part: str = "", **sizes: Any
) -> Maker:
    def make() -> Exportable:
        import transformers

        kind = getattr(transformers, name)
        return Fixed(kind(kind.config_class(**sizes)).get_submodule(part), shape, call=call)

    return make


MODELS: dict[str, Maker] = {
    "unet": lambda: Fixed(Unet(), (4, 64, 64), (1280,), (77, 768)),
    "swin_t": from_torchvision("swin_t", (3, 224, 224)),
    "dinov2_b": from_timm("vit_base_patch14_dinov2", 518, init_values=0.1),
    "esrgan": lambda: Fixed(Upscaler(), (3, 256, 256)),
    "deeplabv3": from_torchvision(
        "deeplabv3_resnet50", (3, 520, 520), lambda net, x: net(x)["out"], weights_backbone=None
    ),
    "yolov8s": Suppressing,
    "rt_detr": RtDetr,
    "r2plus1d": from_torchvision("r2plus1d_18", (3, 16, 112, 112)),
    "whisper_base": from_transformers(
        "WhisperModel",
        (80, 3000),
        hidden_states,
        "encoder",
        d_model=512,
        encoder_layers=6,
        encoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_attention_heads=8,
    ),
    "wav2vec2": from_transformers("Wav2Vec2Model", (160000,), hidden_states),
    "hifigan": from_transformers("SpeechT5HifiGan", (500, 80), initializer_range=0.02),
    "bilstm": lambda: Fixed(
        nn.LSTM(256, 256, 2, batch_first=True, bidirectional=True),
        (200, 256),
        call=lambda net, x: net(x)[0],
    ),
    # No kernel or pass was written with these in view.
    "maxvit_t": from_timm("maxvit_tiny_tf_224", 224),
    "segformer": from_transformers(
        "SegformerForSemanticSegmentation",
        (3, 512, 512),
        lambda net, x: net(x).logits,
        num_labels=150,
    ),
    "depth_anything": from_transformers(
        "DepthAnythingForDepthEstimation", (3, 518, 518), lambda net, x: net(x).predicted_depth
    ),
    "s3d": from_torchvision("s3d", (3, 16, 224, 224)),
}
