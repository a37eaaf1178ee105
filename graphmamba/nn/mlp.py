"""A block that works on each row alone."""

from torch import Tensor, nn


class ResidualMLP(nn.Module):
    """``h + Linear(dropout(ReLU(Linear(h))))`` on ``[rows, channels]``."""

    def __init__(self, channels: int, dropout: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(channels, channels), nn.ReLU(), dropout, nn.Linear(channels, channels))

    def forward(self, h: Tensor) -> Tensor:
        return h + self.layers(h)
