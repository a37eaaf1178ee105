"""Ridge regression in closed form."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 10.0)  # per training row


class Ridge(nn.Module):
    """A linear map with an unpenalised bias, which ``fit`` sets and no gradient changes."""

    weight: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(inputs + 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight[:-1] + self.weight[-1]

    def fit(self, train: Iterable[tuple[Tensor, Tensor]], val: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Takes batches of inputs and targets, NaN where missing. The validation error chooses the penalty."""
        (gram, moment), (val_gram, val_moment) = self._moments(train), self._moments(val)
        rows = gram[:, -1:, -1:].clamp(min=1)
        penalised = torch.eye(len(self.weight)).to(gram)
        penalised[-1, -1] = 1e-9
        fits = torch.stack([torch.linalg.solve(gram + penalty * rows * penalised, moment) for penalty in PENALTIES])
        errors = (fits.mT @ (val_gram @ fits - 2 * val_moment)).sum((1, 2, 3))
        self.weight.copy_(fits[errors.argmin(), :, :, 0].T)

    def _moments(self, batches: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """``XᵀX`` and ``Xᵀy`` for each output, over the rows in which it is known."""
        inputs, outputs = self.weight.shape
        gram = self.weight.new_zeros(outputs, inputs, inputs, dtype=torch.float64)
        moment = gram.new_zeros(outputs, inputs)
        for x, y in batches:
            x = nn.functional.pad(x.reshape(-1, inputs - 1).double(), (0, 1), value=1)
            y = y.reshape(-1, outputs).double()
            gram += x.T @ x
            moment += y.nan_to_num(0).T @ x
            for output in y.isnan().any(0).nonzero()[:, 0]:
                unknown = x[y[:, output].isnan()]
                gram[output] -= unknown.T @ unknown
        return gram, moment[:, :, None]
