"""Tables that grow with the nodes and the pairs."""

import torch
from torch import Tensor

GROWTH = 1.5


class Store:
    """Named tensors with a row for each node, or for each pair. A row of zeros stands for one without a history.

    Room is made ahead, so adding rows one at a time costs a constant on average.
    """

    def __init__(self) -> None:
        self.columns: dict[str, Tensor] = {}
        self.size = self.room = 0

    def column(self, name: str, like: Tensor) -> Tensor:
        """A column, made of rows like those of ``like`` if it is new."""
        if name not in self.columns:
            self.columns[name] = like.new_zeros(self.room, *like.shape[1:])
        return self.columns[name]

    def reserve(self, rows: int) -> None:
        if rows > self.room:
            self.room = max(rows, int(GROWTH * self.room))
            for name, column in self.columns.items():
                self.columns[name] = column.new_zeros(self.room, *column.shape[1:])
                self.columns[name][: len(column)] = column

    def copy_of(self, rows: Tensor) -> dict[str, Tensor]:
        return {name: column[rows.to(column.device)] for name, column in self.columns.items()}

    def put_back(self, rows: Tensor, copy: dict[str, Tensor]) -> None:
        for name, column in self.columns.items():
            column[rows.to(column.device)] = copy.get(name, 0)

    def used(self) -> dict[str, Tensor]:
        return {name: column[: self.size] for name, column in self.columns.items()}

    def load(self, columns: dict[str, Tensor], device: torch.device) -> None:
        """Takes what ``used`` gave. Columns that exist keep their device, and the others go to ``device``.

        One that was not saved is zeros.
        """
        self.size = self.room = len(next(iter(columns.values())))
        self.columns = {name: x.new_zeros(self.room, *x.shape[1:]) for name, x in self.columns.items()} | {
            name: column.to(self.columns[name].device if name in self.columns else device, copy=True)
            for name, column in columns.items()
        }
