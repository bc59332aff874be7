"""The PyTorch layers that the readers and the captioner share."""

from collections.abc import Mapping
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn

Settings = Mapping[str, Any]  # The contents of `config.model`.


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
        prior: Float[Tensor, "batch 1 positions"] | None = None,
    ) -> tuple[Float[Tensor, "rows channels"], Float[Tensor, "rows positions"]]:
        """Returns the attended features and the attention weights.

        An image's captions or beams are neighbouring rows of `query`, and share its features.
        """
        query = self.mapping(query).unflatten(0, (len(local_features), -1))
        scores = query @ local_features.mT * self.scale
        weights = (scores if prior is None else scores + prior).softmax(-1)
        return (weights @ local_features).flatten(0, 1), weights.flatten(0, 1)
