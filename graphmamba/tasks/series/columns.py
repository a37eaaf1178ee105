"""Names for the channels of a network's inputs and outputs."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor


class Columns:
    """The channels of a tensor, in order. A name stands for one channel, or as a keyword for so many.

    A layer takes its width from ``len(columns)``, and a tensor is put together from features by their names. So the
    order is stated once, and a saved model's weights depend on nothing else.

    >>> inputs = Columns("level", "change") + Columns(calendar=7)
    >>> len(inputs)
    9
    """

    def __init__(self, *names: str, **groups: int) -> None:
        self.widths = dict.fromkeys(names, 1) | groups

    @classmethod
    def numbered(cls, prefix: str, count: int) -> "Columns":
        return cls(*(f"{prefix}_{index}" for index in range(count)))

    def __len__(self) -> int:
        return sum(self.widths.values())

    def __iter__(self) -> Iterator[str]:
        return iter(self.widths)

    def __add__(self, other: "Columns") -> "Columns":
        return Columns(**self.widths, **other.widths)

    def pick(self, features: Mapping[str, Tensor]) -> list[Tensor]:
        """The features that have any channel here, in order."""
        return [features[name] for name, width in self.widths.items() if width]

    def stack(self, features: Mapping[str, Tensor], dim: int = -1) -> Tensor:
        """Joins features that are one channel each along a new axis. They are broadcast to one shape."""
        return torch.stack(torch.broadcast_tensors(*self.pick(features)), dim)

    def cat(self, features: Mapping[str, Tensor], shape: tuple[int, ...]) -> Tensor:
        """``[*shape, channels]`` in float32, from features that each broadcast to ``[*shape, their width]``."""
        parts = [features[name].float().expand(*shape, width) for name, width in self.widths.items() if width]
        return torch.cat(parts, -1)

    def split(self, x: Tensor, dim: int = -1) -> dict[str, Tensor]:
        """The channels of ``x`` by name. Each keeps the axis."""
        return dict(zip(self.widths, x.split(list(self.widths.values()), dim), strict=True))
