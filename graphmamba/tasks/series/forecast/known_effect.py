"""How values that are known ahead move each step of a forecast."""

import torch
from torch import Tensor, nn

RANK, WIDTH = 8, 32


class KnownEffect(nn.Module):
    """``effect[h] = Σ_r weight_r·(shape_r[t + h] − shape_r[t]·fade[h, r])``.

    A small MLP makes the shapes from the known values and the calendar at each time, so a holiday can act on some
    hours alone. The network gives each node its weights. What the present's values did is in the readings already,
    hence the second term. A step of the horizon costs no pass through the network.
    """

    def __init__(self, channels: int, horizon: int) -> None:
        super().__init__()
        self.shapes = nn.Sequential(
            nn.Linear(channels, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, RANK)
        )
        self.fade = nn.Parameter(torch.zeros(horizon, RANK))

    def forward(self, weights: Tensor, ahead: Tensor) -> Tensor:
        """``[batch, nodes, outputs, horizon, targets]``.

        ``weights`` is ``[batch, nodes, outputs, targets·RANK]``, and ``ahead`` ``[batch, nodes or 1, ·, channels]``
        ends with the last output's horizon.
        """
        outputs, horizon = weights.shape[2], len(self.fade)
        shapes = self.shapes(ahead[:, :, -(outputs + horizon) :]).float().unfold(2, 1 + horizon, 1)
        change = shapes[..., 1:] - shapes[..., :1] * self.fade.T  # [batch, nodes or 1, outputs, RANK, horizon]
        return torch.einsum("bnotr,bnorh->bnoht", weights.unflatten(3, (-1, RANK)), change)
