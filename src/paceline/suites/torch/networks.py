"""The architectures, from their papers, so that nothing needs torchvision or a download."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch import nn

from paceline.suites import shapes

Module: Any = nn.Module


def _conv_and_norm(
    in_channels: int, out_channels: int, window: int, stride: int = 1, groups: int = 1
) -> list[Any]:
    """Return the layers of a convolution and its batch normalisation."""
    conv = nn.Conv2d(
        in_channels, out_channels, window, stride, window // 2, groups=groups, bias=False
    )
    return [conv, nn.BatchNorm2d(out_channels)]


class _Residual(Module):  # type: ignore[misc]
    """A block that adds the outputs of its body and of its shortcut."""

    def __init__(self, body: list[Any], shortcut: list[Any]) -> None:
        super().__init__()
        self.body, self.shortcut = nn.Sequential(*body), nn.Sequential(*shortcut)

    def forward(self, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)


def _classifier(channels: int) -> list[Any]:
    """Return an image model's last layers: average pooling and a linear classifier."""
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, shapes.CLASSES)]


def _resnet(depths: tuple[int, ...], bottleneck: bool) -> Any:
    """Build a ResNet with `depths` blocks in its stages."""
    relu = functools.partial(nn.ReLU, inplace=True)
    layers, in_channels = [*_conv_and_norm(3, 64, 7, 2), relu(), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        width = 64 * 2**stage
        out_channels = 4 * width if bottleneck else width
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                body = [
                    *_conv_and_norm(in_channels, width, 1),
                    relu(),
                    *_conv_and_norm(width, width, 3, stride),
                    relu(),
                ]
                body += _conv_and_norm(width, out_channels, 1)
            else:
                body = [
                    *_conv_and_norm(in_channels, width, 3, stride),
                    relu(),
                    *_conv_and_norm(width, out_channels, 3),
                ]
            layers += [
                _Residual(
                    body,
                    _conv_and_norm(in_channels, out_channels, 1, stride)
                    if in_channels != out_channels
                    else [],
                ),
                relu(),
            ]
            in_channels = out_channels
    return nn.Sequential(*layers, *_classifier(in_channels))


def _mobilenet_v2() -> Any:
    relu = functools.partial(nn.ReLU6, inplace=True)
    layers, in_channels = [*_conv_and_norm(3, 32, 3, 2), relu()], 32
    for expansion, out_channels, depth, first_stride in shapes.MOBILE_STAGES:
        for block in range(depth):
            stride, wide = 1 if block else first_stride, expansion * in_channels
            body = [*_conv_and_norm(in_channels, wide, 1), relu()] if expansion > 1 else []
            body += [
                *_conv_and_norm(wide, wide, 3, stride, groups=wide),
                relu(),
                *_conv_and_norm(wide, out_channels, 1),
            ]
            layers += [_Residual(body, [])] if block else body
            in_channels = out_channels
    return nn.Sequential(*layers, *_conv_and_norm(in_channels, 1280, 1), relu(), *_classifier(1280))


class _LanguageModel(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shapes.VOCABULARY, shapes.LSTM_WIDTH)
        self.lstm = nn.LSTM(
            shapes.LSTM_WIDTH, shapes.LSTM_WIDTH, shapes.LSTM_LAYERS, batch_first=True
        )
        self.decoder = nn.Linear(shapes.LSTM_WIDTH, shapes.VOCABULARY)

    def forward(self, tokens: Any) -> Any:
        return self.decoder(self.lstm(self.embedding(tokens))[0]).flatten(0, 1)


class _Transformer(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(shapes.VOCABULARY, shapes.WIDTH)
        self.positions = nn.Embedding(shapes.POSITIONS, shapes.WIDTH)
        sizes = shapes.WIDTH, shapes.HEADS, shapes.HIDDEN
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(*sizes, 0.0, "gelu", batch_first=True)
                for _ in range(shapes.LAYERS)
            )
        )
        self.head = nn.Linear(shapes.WIDTH, shapes.LABELS)

    def forward(self, tokens: Any) -> Any:
        embedded = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        return self.head(self.layers(embedded)[:, 0])


NETWORKS: dict[str, Callable[[], Any]] = {
    "resnet18": functools.partial(_resnet, shapes.RESNET_BLOCKS["resnet18"], bottleneck=False),
    "resnet50": functools.partial(_resnet, shapes.RESNET_BLOCKS["resnet50"], bottleneck=True),
    "mobilenet_v2": _mobilenet_v2,
    "lstm": _LanguageModel,
    "transformer": _Transformer,
}


def seeded_network(name: str) -> Any:
    """Build the network called `name`, with the same weights in every process.

    PyTorch's own initialisation is not used, since a release may change it.
    """
    with torch.device("meta"):
        network = NETWORKS[name]()
    network.to_empty(device="cpu")
    block = torch.rand(100_003, generator=torch.Generator().manual_seed(0)) * 2 - 1
    with torch.no_grad():
        for number, (key, tensor) in enumerate(network.state_dict().items()):
            if tensor.dim() < 2:
                tensor.fill_(key.endswith(("weight", "running_var")))
                continue
            count = tensor.numel()
            tiled = block.roll(997 * number).repeat(count // len(block) + 1)[:count]
            # This variance keeps a signal's size from layer to layer.
            torch.mul(tiled.view_as(tensor), (4.5 / tensor[0].numel()) ** 0.5, out=tensor)
    return network
