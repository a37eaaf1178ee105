"""``ablate_edges``: a run on the same data, without their edges or with random ones."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from torch import Tensor

from data_pipelines.graphs.rewiring import rewired
from data_pipelines.series.series import Edges
from graphmamba.errors import SettingError

Kind = Literal["remove", "shuffle"]


@dataclass
class Ablation:
    """What a run does to the edges, if anything.

    Attributes:
        seed: Draws the shuffle.
        unchanged: The share of the edges that the shuffle left as they were, weight included.
    """

    kind: Kind | None = None
    seed: int = 0
    unchanged: float | None = None

    def of_index(self, index: Tensor, *columns: Tensor | None, owner: Tensor | None = None) -> Tensor:
        """A shuffled ``index`` has its edges in the same places, and a removed one has none.

        ``columns`` hold a number for each edge, such as its weight. ``owner`` is as in ``rewired``.
        """
        links = index[0] != index[1]
        self.require_edges(bool(links.any()))
        if self.kind != "shuffle":
            return index[:, :0] if self.kind else index
        shuffled, rest = rewired(index, self.seed, owner), [x for x in columns if x is not None]
        before, after = (_hashes([*ends, *rest])[links.numpy()] for ends in (index, shuffled))
        self.unchanged = float(np.isin(after, before).mean())
        return shuffled

    def of_series(self, edges: Edges) -> Edges:
        """Edges that change are shuffled alike at all steps: a pair's whole history moves to another pair."""
        if self.kind is None:
            return edges
        index = self.of_index(edges.index, edges.weight, edges.step)
        return Edges(index, edges.weight[: index.shape[1]], first(edges.step, index.shape[1]))

    def require_edges(self, has_edges: bool) -> None:
        if self.kind and not has_edges:
            raise SettingError(
                "These data have no edges to remove or to shuffle. Give them as dataset.edges=<file>, or for a series "
                "derive them with dataset.neighbours, dataset.radius or dataset.correlation."
            )

    def described(self) -> dict[str, Any]:
        """Entries for ``metrics.json``."""
        return {} if self.unchanged is None else {"edges_unchanged": self.unchanged}


def first(rows: Tensor | None, count: int) -> Tensor | None:
    return None if rows is None else rows[:count]


def _hashes(columns: list[Tensor]) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(x.numpy() for x in columns))), index=False).to_numpy()
