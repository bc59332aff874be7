"""The conditional attention captioner in PyTorch."""

from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn import functional

from experiments.benchmark.torch_models.layers import Attention, Cell, InitialState, Settings

State = tuple[Tensor, ...]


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

    def search_step(
        self, local_features: Tensor, state: State, words: Int[Tensor, " rows"]
    ) -> tuple[State, Float[Tensor, "rows classes"]]:
        """Returns the state after these words, and the log-probabilities of the next ones."""
        state, output, _ = self.step(local_features, state, self.embedding(words))
        return state, self.readout(output).log_softmax(-1, dtype=torch.float32)

    @torch.no_grad()
    def search(
        self, features: Float[Tensor, "batch h w c"], beams: int, length: int, step: Any
    ) -> Int[Tensor, "batch length"]:
        """Returns each image's best caption by beam search. The length is fixed, with no EOS.

        `step` is `search_step`, or a compiled version of it.
        """
        batch, device = len(features), features.device
        local_features, state = self.start(features, beams)
        totals = torch.full((batch, beams), -torch.inf, device=device)
        totals[:, 0] = 0
        words = torch.zeros((batch * beams, 1), dtype=torch.long, device=device)
        first_rows = torch.arange(batch, device=device)[:, None] * beams
        for _ in range(length):
            state, log_p = step(local_features, state, words[:, -1].contiguous())
            totals, choices = (totals.view(-1, 1) + log_p).view(batch, -1).topk(beams)
            parents = (first_rows + choices // log_p.shape[-1]).flatten()
            state = tuple(x[parents] for x in state)
            words = torch.cat([words[parents], choices.view(-1, 1) % log_p.shape[-1]], 1)
        return words[::beams, 1:]
