"""What a model remembers of each node, or of each pair of nodes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from graphmamba.models.network import SHARED
from graphmamba.nn.block import State

GROWTH = 1.5
OUTPUT, STATE = "output", "state."


class NodeStates:
    """Named tensors with a row for each node. A row of zeros stands for one without a history.

    Beside the empty ``columns`` that it starts with, it keeps a network's latest output and its state, without
    gradients. Room is made ahead, so adding rows one at a time costs a constant on average.
    """

    def __init__(self, **columns: Tensor) -> None:
        self._columns = columns
        self._shared: dict[str, Tensor] = {}  # a network's states that have no row for each node
        self.size = self.room = 0

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name]

    def column(self, name: str, like: Tensor) -> Tensor:
        """A column, made of rows like those of ``like`` if it is new."""
        if name not in self._columns:
            self._columns[name] = like.new_zeros(self.room, *like.shape[1:])
        return self._columns[name]

    def grow(self, size: int, spare: int = 0) -> None:
        """To at least ``size`` rows, with room for ``spare`` more."""
        self.size = max(self.size, size)
        if self.size + spare > self.room:
            self.room = max(self.size + spare, int(GROWTH * self.room))
            for name, column in self._columns.items():
                self._columns[name] = column.new_zeros(self.room, *column.shape[1:])
                self._columns[name][: len(column)] = column

    def state_of(self, rows: Tensor) -> State:
        own = {name: x.index_select(0, rows) for name, x in self._columns.items() if name.startswith(STATE)}
        return {name.removeprefix(STATE): x for name, x in (own | self._shared).items()}

    @torch.no_grad()
    def remember(self, rows: Tensor, output: Tensor, state: State) -> None:
        for name, x in {OUTPUT: output, **{STATE + key: x for key, x in state.items()}}.items():
            if name.startswith(STATE + SHARED):
                self._shared[name] = x.detach()
            else:
                self.column(name, x).index_copy_(0, rows, x)

    @contextmanager
    def restoring(self, rows: Tensor) -> Iterator[None]:
        """After this block, ``rows`` are as they were before it."""
        copies = {name: column[rows.to(column.device)] for name, column in self._columns.items()}
        try:
            yield
        finally:
            for name, column in self._columns.items():
                column[rows.to(column.device)] = copies.get(name, 0)

    def saved(self) -> dict[str, Tensor]:
        return {name: column[: self.size] for name, column in self._columns.items()} | self._shared

    def load(self, saved: Mapping[str, Tensor], device: torch.device) -> None:
        """Copies what ``saved`` gave. Columns that exist keep their device, and the others go to ``device``."""
        self._shared = {name: x.to(device) for name, x in saved.items() if name.startswith(STATE + SHARED)}
        for name in saved.keys() - self._shared.keys():
            self.grow(len(saved[name]))
            self.column(name, saved[name][:0].to(device))[: self.size].copy_(saved[name])
