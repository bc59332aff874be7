"""The bundled reader `text` in PyTorch, as the config `reader` fine-tunes it."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from experiments.benchmark.torch_models.layers import Attention, Cell, InitialState, Settings

_HEAD_WIDTH = 48
_KNOTS = np.array([-8, -1, 0, 1, 2, 3, 5, 8, 13, 21])
Tokens = Float[Tensor, "batch positions channels"]


class ChannelNorm(nn.LayerNorm):
    """Layer norm over the channels of a feature map."""

    def forward(self, x: Float[Tensor, "batch channels h w"]) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class OffsetBias(nn.Module):
    """A learnt bias for each offset between two positions, which masks those out of reach."""

    sides: Tensor
    distances: Tensor

    def __init__(self, heads: int, rows: int, columns: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.bias = nn.Parameter(torch.zeros(heads, 3, 2 * reach + 1))
        row, column = torch.tensor(np.mgrid[:rows, :columns].reshape(2, -1))
        self.register_buffer("sides", (row - row[:, None]).sign() + 1)
        self.register_buffer("distances", column - column[:, None])

    def forward(self) -> Float[Tensor, "heads positions positions"]:
        bias = self.bias[:, self.sides, self.distances.clamp(-self.reach, self.reach) + self.reach]
        return bias.masked_fill(self.distances.abs() > self.reach, -torch.inf)


class Mixer(nn.ModuleDict):
    """Transformer blocks over a feature map's spatial positions."""

    def __init__(self, blocks: int, channels: int, rows: int, columns: int, reach: int) -> None:
        super().__init__()
        self.blocks = range(1, blocks + 1)
        for block in self.blocks:
            for role in ("query", "key", "value"):
                self[f"{role}{block}"] = nn.Linear(channels, channels, bias=False)
            self[f"local{block}"] = OffsetBias(channels // _HEAD_WIDTH, rows, columns, reach)
            self[f"out{block}"] = nn.Linear(channels, channels)
            self[f"up{block}"] = nn.Linear(channels, 2 * channels, bias=False)
            self[f"down{block}"] = nn.Linear(2 * channels, channels)
            for index in (1, 2):
                self[f"norm{block}_{index}"] = nn.RMSNorm(channels, 1e-6)
        self["norm"] = nn.RMSNorm(channels, 1e-6)

    def forward(self, x: Tokens) -> Tokens:
        for block in self.blocks:
            y = self[f"norm{block}_1"](x)
            query, key, value = (
                self[f"{role}{block}"](y).unflatten(-1, (-1, _HEAD_WIDTH)).transpose(1, 2)
                for role in ("query", "key", "value")
            )
            y = functional.scaled_dot_product_attention(query, key, value, self[f"local{block}"]())
            x = x + self[f"out{block}"](y.transpose(1, 2).flatten(2))
            y = self[f"up{block}"](self[f"norm{block}_2"](x)).relu()
            x = x + self[f"down{block}"](y)
        return self["norm"](x)


class LocationPrior(nn.Module):
    """A learnt bonus for each column, by its distance from the previous step's attention."""

    basis: Tensor
    initial: Tensor

    def __init__(self, hidden: int, width: int) -> None:
        super().__init__()
        self.shape = nn.Linear(hidden, len(_KNOTS))
        distance = np.arange(width) - np.arange(-1, width)[:, None]
        basis = np.hstack([np.interp(distance, _KNOTS, row) for row in np.eye(len(_KNOTS))])
        self.register_buffer("basis", torch.tensor(basis).float())
        self.register_buffer("initial", torch.tensor(np.where(_KNOTS > 0, -_KNOTS / 5, -4)).float())

    def forward(
        self, columns: Float[Tensor, "batch width"], query: Float[Tensor, "batch hidden"]
    ) -> Float[Tensor, "batch 1 width"]:
        columns = torch.cat([1 - columns.sum(1, keepdim=True), columns], 1)
        by_knot = (columns @ self.basis).unflatten(1, (len(_KNOTS), -1))
        return (self.shape(query) + self.initial)[:, None] @ by_knot


class TextReader(nn.Module):
    """The reader `text`, for images of this height and width."""

    def __init__(
        self, settings: Settings, size: tuple[int, ...], length: int, classes: int
    ) -> None:
        super().__init__()
        self.length = length
        [self.attended] = settings["attend"]
        hidden = settings["hidden"]
        channels = 3
        self.encoder = nn.ModuleDict({"pad": nn.ZeroPad2d((0, 1, 0, 1))})
        blocks = zip(settings["widths"], settings["depths"], settings["pools"], strict=True)
        for block, (width, depth, pool) in enumerate(blocks, 1):
            for layer in range(1, depth + 1):
                name = f"{block}_{layer}"
                stride, padding = (2, 0) if block == layer == 1 else (1, 1)
                self.encoder[f"conv{name}"] = nn.Conv2d(channels, width, 3, stride, padding)
                self.encoder[f"norm{name}"] = ChannelNorm(width, 1e-3)
                self.encoder[f"relu{name}"] = nn.ReLU(inplace=True)
                channels = width
            if pool > 1:
                columns = pool if block <= settings["column_pools"] else 1
                self.encoder[f"pool{block}"] = nn.MaxPool2d((pool, columns))
        self.rows, self.columns = size[0] // 16, size[1] // 4
        mixer = Mixer(settings["mixers"], channels, self.rows, self.columns, settings["reach"])
        self.add_module(f"mixer_{self.attended}", mixer)
        self.summary = nn.Linear(channels, hidden)
        self.initial_c = InitialState(hidden, 0)
        self.initial_h = InitialState(hidden, 0)
        self.step = nn.ModuleDict()
        self.step[f"attention_{self.attended}"] = Attention(hidden, channels, scaled=True)
        self.step[f"onward_{self.attended}"] = LocationPrior(hidden, self.columns)
        self.step["lstm"] = self.lstm = Cell(channels, hidden, 0)
        self.classifier = nn.Linear(channels + hidden, classes)
        self.ctc = nn.Linear(channels, classes)

    def forward(
        self, x: Float[Tensor, "batch 3 h w"]
    ) -> tuple[Float[Tensor, "batch length classes"], Float[Tensor, "batch columns classes"]]:
        """Returns the logits of each step, and those of each column for the CTC loss."""
        for layer in self.encoder.values():
            x = layer(x)
        mixer = getattr(self, f"mixer_{self.attended}")
        memory = mixer(x.permute(0, 2, 3, 1).flatten(1, 2))
        query = self.summary(memory.mean(1))
        h, c = self.initial_h(query), self.initial_c(query)
        columns = x.new_zeros((len(x), self.columns))
        outputs = []
        for _ in range(self.length):
            prior = self.step[f"onward_{self.attended}"](columns, query).repeat(1, 1, self.rows)
            glimpse, weights = self.step[f"attention_{self.attended}"](memory, query, prior)
            columns = weights.unflatten(1, (self.rows, -1)).sum(1)
            query, h, c = self.lstm.step(glimpse, h, c)
            outputs.append(torch.cat([glimpse, query], -1))
        by_column = memory.unflatten(1, (self.rows, -1)).mean(1)
        return self.classifier(torch.stack(outputs, 1)), self.ctc(by_column)
