"""The one form that every source of readings is brought into."""

from dataclasses import dataclass

import pandas as pd
from torch import Tensor


@dataclass(frozen=True)
class Edges:
    """Links between nodes; messages go from source to target.

    Attributes:
        index: ``[2, edges]`` int64, sources then targets, as positions among the nodes.
        weight: ``[edges]`` float32, finite and not negative.
        step: ``[edges]`` int64 in rising order, the one step at which each edge exists; None for fixed edges.
    """

    index: Tensor
    weight: Tensor
    step: Tensor | None = None


@dataclass(frozen=True)
class Series:
    """Readings on named nodes over time.

    Attributes:
        values: ``[steps, nodes, variables]`` float32 in the file's units; NaN is a missing reading.
        nodes: The nodes' names.
        variables: The variables' names. The first ``num_targets`` are forecast; the rest are inputs only.
        num_targets: How many variables are forecast.
        times: The steps' times, strictly rising: a ``DatetimeIndex``, or numbers where there is no calendar.
        period: The usual gap between steps: a pandas frequency (``"5min"``, ``"MS"``) for dates, or a number.
        edges: The links; there may be none.
        past_targets: Whether a model may read the targets' earlier values.
    """

    values: Tensor
    nodes: tuple[str, ...]
    variables: tuple[str, ...]
    num_targets: int
    times: pd.Index
    period: str | float
    edges: Edges
    past_targets: bool = True
