"""The paper's conditional attention reader in PyTorch."""

import math
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from experiments.benchmark.torch_models.layers import Attention, Cell, InitialState, Settings


class Reader(nn.Module):
    """The conditional-attention reader, for square images of `side` pixels."""

    def __init__(self, settings: Settings, side: int, length: int, classes: int) -> None:
        super().__init__()
        self.length = length
        hidden = settings["hidden"]
        channels = 3
        self.encoder = nn.ModuleDict()
        self.step = nn.ModuleDict()
        dropout = settings["cnn_dropout"]
        blocks = zip(settings["widths"], settings["depths"], settings["pools"], strict=True)
        attended_channels = 0
        self.attend = {}  # Maps each attended encoder layer to its attention module in `self.step`.
        for block, (width, depth, pool) in enumerate(blocks, 1):
            for layer in range(1, depth + 1):
                name = f"{block}_{layer}"
                first = block == layer == 1
                stride = settings["first_stride"] if first else 1
                if stride > 1:  # For an even size, JAX's SAME padding pads only the end.
                    self.encoder["pad"] = nn.ZeroPad2d((0, 1, 0, 1))
                self.encoder[f"conv{name}"] = nn.Conv2d(
                    channels, width, 3, stride, int(stride == 1)
                )
                self.encoder[f"norm{name}"] = nn.BatchNorm2d(width, 1e-3)
                self.encoder[f"relu{name}"] = nn.ReLU(inplace=True)
                if layer < depth and dropout:
                    self.encoder[f"drop{name}"] = nn.Dropout(dropout * (0.3 if first else 0.4))
                if f"conv{name}" in settings["attend"]:
                    key = f"attention_conv{name}"
                    self.attend[f"relu{name}"] = key
                    self.step[key] = Attention(hidden, width, settings["scaled"])
                    attended_channels += width
                channels = width
                side = math.ceil(side / stride)
            if pool > 1:
                self.encoder[f"pool{block}"] = nn.MaxPool2d(pool, ceil_mode=True)
                side = math.ceil(side / pool)
        self.encoder["fc"] = nn.Linear(side * side * channels, hidden)
        self.drop = nn.Dropout(0.5 * dropout)
        decoder_dropout = settings["decoder_dropout"]
        self.initial_c = InitialState(hidden, 0.5 * decoder_dropout)
        self.initial_h = InitialState(hidden, 0.5 * decoder_dropout)
        self.step["lstm"] = Cell(attended_channels, hidden, 0.3 * decoder_dropout)
        self.classifier = nn.Linear(attended_channels, classes)

    def forward(self, x: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, "batch length classes"]:
        memory = {}
        for name, layer in self.encoder.items():
            x = layer(x.permute(0, 2, 3, 1).flatten(1) if name == "fc" else x)
            if name in self.attend:
                memory[self.attend[name]] = x.permute(0, 2, 3, 1).flatten(1, 2)
        query = self.drop(x.relu())
        h, c = self.initial_h(query), self.initial_c(query)
        glimpses = []
        lstm: Any = self.step["lstm"]
        for time in range(self.length):
            glimpses.append(torch.cat([self.step[k](v, query)[0] for k, v in memory.items()], -1))
            if time + 1 < self.length:
                query, h, c = lstm.step(glimpses[-1], h, c)
        return self.classifier(torch.stack(glimpses, 1))
