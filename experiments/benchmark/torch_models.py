"""The conditional reader and captioner in PyTorch, and the conversion of our weights.

Each LSTM step's input depends on the attention of the step before, so the models can use the fused
nn.LSTMCell but not nn.LSTM.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn import functional

Settings = Mapping[str, Any]  # The contents of `config.model`.
State = tuple[Tensor, ...]


class Cell(nn.LSTMCell):
    """An LSTM cell with dropout on its input, its output and its hidden state."""

    def __init__(self, inputs: int, hidden: int, dropout: float) -> None:
        super().__init__(inputs, hidden)
        self.drop = nn.Dropout(dropout)
        self.bias_hh.requires_grad_(False).zero_()[hidden : 2 * hidden] = 1  # The forget bias.

    def step(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the output and the new h and c. The output and h get separate dropout masks."""
        h, c = self(self.drop(x), (h, c))
        return self.drop(h), self.drop(h), c


class InitialState(nn.Module):
    """A two-layer MLP that maps an image's summary vector to an LSTM's initial h or c."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.fc1 = nn.Linear(hidden, hidden)
        self.fc2 = nn.Linear(hidden, hidden)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Float[Tensor, "batch hidden"]) -> Float[Tensor, "batch hidden"]:
        return self.fc2(self.drop(self.fc1(x).tanh()))


class Attention(nn.Module):
    """Dot-product attention over the spatial positions of a feature map."""

    def __init__(self, hidden: int, channels: int, scaled: bool) -> None:
        super().__init__()
        self.mapping = nn.Identity() if hidden == channels else nn.Linear(hidden, channels, False)
        self.scale = channels**-0.5 if scaled else 1.0

    def forward(
        self,
        local_features: Float[Tensor, "batch positions channels"],
        query: Float[Tensor, "rows hidden"],
    ) -> tuple[Float[Tensor, "rows channels"], Float[Tensor, "rows positions"]]:
        """Returns the attended features and the attention weights.

        An image's captions or beams are neighbouring rows of `query`, and share its features.
        """
        query = self.mapping(query).unflatten(0, (len(local_features), -1))
        weights = (query @ local_features.mT * self.scale).softmax(-1)
        return (weights @ local_features).flatten(0, 1), weights.flatten(0, 1)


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


class Captioner(nn.Module):
    """The conditional-attention captioner with the paper's settings, on VGG-16's feature map."""

    def __init__(self, settings: Settings, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        height, width, channels = shape
        hidden = settings["hidden"]
        dropout = settings["dropout"]
        self.embedding = nn.Embedding(classes, hidden)
        self.summary = nn.Linear(height // 2 * (width // 2) * channels, hidden)
        self.initial_c = InitialState(hidden, dropout)
        self.initial_h = InitialState(hidden, dropout)
        self.attention = Attention(hidden, channels, settings["scaled"])
        self.attention_lstm = Cell(channels + 2 * hidden, hidden, settings["lstm_dropout"])
        self.language_lstm = Cell(channels + hidden, hidden, settings["lstm_dropout"])
        self.head = nn.Linear(channels + hidden, 2 * hidden)
        self.classifier = nn.Linear(2 * hidden, classes)
        self.drop = nn.Dropout(dropout)

    def start(self, features: Float[Tensor, "batch h w c"], copies: int) -> tuple[Tensor, State]:
        """Returns the flattened feature map, and `copies` of each image's initial state."""
        pooled = functional.max_pool2d(features.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
        summary = self.summary(self.drop(pooled.flatten(1))).relu()
        h, c = self.initial_h(summary), self.initial_c(summary)
        local_features = features.flatten(1, 2)
        state = h, c, torch.zeros_like(h), torch.zeros_like(c), self.attention(local_features, h)[0]
        return local_features, tuple(x.repeat_interleave(copies, 0) for x in state)

    def step(
        self, local_features: Tensor, state: State, embedded: Tensor
    ) -> tuple[State, Tensor, Tensor]:
        """Takes one word's embedding. Returns the new state, the output and the attention map."""
        h1, c1, h2, c2, glimpse = state
        query, h1, c1 = self.attention_lstm.step(torch.cat([glimpse, h2, embedded], -1), h1, c1)
        glimpse, weights = self.attention(local_features, query)
        output, h2, c2 = self.language_lstm.step(torch.cat([glimpse, query], -1), h2, c2)
        return (h1, c1, h2, c2, glimpse), torch.cat([glimpse, output], -1), weights

    def readout(self, output: Float[Tensor, "rows outputs"]) -> Float[Tensor, "rows classes"]:
        return self.classifier(self.drop(self.head(self.drop(output)).tanh()))

    def forward(
        self,
        features: Float[Tensor, "batch h w c"],
        words: Int[Tensor, "rows time"],
        mask: Bool[Tensor, "rows time"],
    ) -> tuple[Float[Tensor, "words classes"], Float[Tensor, ""]]:
        """Returns the logits of the words that are not padding, and the doubly stochastic loss."""
        local_features, state = self.start(features, len(words) // len(features))
        outputs, maps = [], []
        for embedded in self.embedding(functional.pad(words[:, :-1], (1, 0))).unbind(1):
            state, output, weights = self.step(local_features, state, embedded)
            outputs.append(output)
            maps.append(weights)
        total_attention = (torch.stack(maps, 1) * mask[..., None]).sum(1)
        logits = self.readout(torch.stack(outputs, 1)[mask])
        return logits, 0.5 * ((1 - total_attention) ** 2).mean()

    @torch.inference_mode()
    def search(
        self, features: Float[Tensor, "batch h w c"], beams: int, length: int
    ) -> Int[Tensor, "batch length"]:
        """Returns each image's best caption by beam search. The length is fixed, with no EOS."""
        batch, device = len(features), features.device
        local_features, state = self.start(features, beams)
        totals = torch.full((batch, beams), -torch.inf, device=device)
        totals[:, 0] = 0
        words = torch.zeros((batch * beams, 1), dtype=torch.long, device=device)
        first_rows = torch.arange(batch, device=device)[:, None] * beams
        for _ in range(length):
            state, output, _ = self.step(local_features, state, self.embedding(words[:, -1]))
            log_p = self.readout(output).log_softmax(-1, dtype=torch.float32)
            totals, choices = (totals.view(-1, 1) + log_p).view(batch, -1).topk(beams)
            parents = (first_rows + choices // log_p.shape[-1]).flatten()
            state = tuple(x[parents] for x in state)
            words = torch.cat([words[parents], choices.view(-1, 1) % log_p.shape[-1]], 1)
        return words[::beams, 1:]


def _torch_parameters(model: nn.Module, name: str) -> list[tuple[Tensor, tuple[int, ...]]]:
    """Returns the PyTorch parameters that make up our array `name`.

    Each comes with the permutation of its axes that gives our layout.
    """
    *path, leaf = name.removesuffix("/bias").replace("/gates", "").split("/")
    if name.endswith("/bias"):
        path.append(leaf)
    layer: Any = model.get_submodule(".".join(path))
    if name.endswith("/bias"):
        return [(layer.bias_ih if isinstance(layer, Cell) else layer.bias, (0,))]
    if isinstance(layer, Cell):
        return [(layer.weight_ih, (1, 0)), (layer.weight_hh, (1, 0))]
    axes = {nn.Conv2d: (2, 3, 1, 0), nn.Linear: (1, 0), nn.Embedding: (0, 1), nn.BatchNorm2d: (0,)}
    return [(layer.weight, axes[type(layer)])]


@torch.no_grad()
def load(model: nn.Module, params: Mapping[str, np.ndarray]) -> None:
    """Copies our named parameters into the PyTorch model."""
    for name, array in params.items():
        views = [tensor.permute(axes) for tensor, axes in _torch_parameters(model, name)]
        for view, part in zip(views, torch.tensor(array).split([*map(len, views)]), strict=True):
            view.copy_(part)


def gradients(model: nn.Module, names: list[str]) -> dict[str, np.ndarray]:
    """Returns the model's gradients, under our parameter names and in our layout."""

    def gradient(name: str) -> np.ndarray:
        parts: list[Any] = _torch_parameters(model, name)
        return torch.cat([tensor.grad.permute(axes) for tensor, axes in parts]).cpu().numpy()

    return {f"gradient/{name}": gradient(name) for name in names}
