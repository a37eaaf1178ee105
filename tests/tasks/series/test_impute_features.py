"""The network's inputs, against values worked by hand. Node a reads 1, ?, ?, 4, and its one peer b reads 2, 0, 6, 2."""

from dataclasses import replace
from math import exp, log, nan

import numpy as np
import pandas as pd
import pytest
import torch

import graphmamba
from graphmamba.tasks.series.impute.linear import LinearEstimates
from graphmamba.tasks.series.impute.readings import Readings


@pytest.fixture(scope="module")
def features():
    """Those of node a at step 1, and any other step. ``z`` is the reading, and a cycle has two steps."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), pd.RangeIndex(30, name="time"), ["a", "b"])
    edges = pd.DataFrame({"source": ["b"], "target": ["a"]})
    model = graphmamba.build(table, "task.seasons=[2]", "task.node_order=name", task="impute", edges=edges).model
    statistics = replace(
        model.statistics,
        scale=torch.tensor([0.0, 0, 1]).double().expand(2, 1, 3),
        peers=torch.tensor([[1], [0]]).expand(2, -1, -1),
        covariance=torch.tensor([[1, 0.5], [0.5, 1]]).expand(2, 1, 2, -1, -1),
    )
    values, step = torch.tensor([[1, nan, nan, 4], [2, 0, 6, 2]]).double()[:, None], torch.arange(4)
    found = model.features(
        LinearEstimates(Readings(values, step.double(), torch.zeros(1, 4, 0), step[None] % 2, (2,)), statistics)
    )
    first, columns = found["first"][0, 0], model.features.columns.split(found["columns"][:, 0, 0], 0)
    columns |= {name: first + columns[name] / 2 for name in model.features.candidates.widths}
    return {name: x[0].tolist() for name, x in columns.items()} | {"first": first.tolist()}


def decayed(steps, first, last):
    """At step 1, the weighted sum of something at steps 0 and 3."""
    return exp(-1 / steps) * first + exp(-2 / steps) * last


LONG = decayed(96, 1, 4) / (decayed(96, 1, 1) + 1)  # the running mean of a's readings
OTHER = exp(-3 / 96) / (exp(-3 / 96) + 1)  # the share of the one other reading in that mean, at steps 0 and 3
CYCLE = exp(-1 / 4)  # the weight of a reading one cycle away
AT_STEP_1 = {
    "mean_alone": 0,
    "mean_line": 2,
    "mean_long": LONG,
    "mean_short": (decayed(6, 1, 4) + 0.01 * LONG) / (decayed(6, 1, 1) + 0.01),
    "mean_rise": 3 / (3 / 2 + 1 / 4) ** 0.5,
    "mean_scatter": log(decayed(96, 4 * OTHER - 1, 4 - OTHER) / (decayed(96, 1, 1) + 1) + 0.02) / 2 + 0.7,
    "neighbours_line": 0 + (1 - 2) * 2 / 3 + (4 - 2) / 3,
    "regression_line": 0 + (1 - 1) * 2 / 3 + (4 - 1) / 3,
    "profile0_alone": 4 * CYCLE / (CYCLE + 0.5),
    "profile0_weight": log(1 + CYCLE) / 2,
    "seasonal_regression_alone": 4 * CYCLE / (CYCLE + 0.5) + 0.5 * (0 - 2 * CYCLE / (CYCLE + 0.5)),
    "reading_before": 1,
    "reading_after": 4,
    "log_since": (log(2) - 2) / 2,
    "log_until": (log(3) - 2) / 2,
    "inverse_since": 1,
    "inverse_until": 1 / 2,
    "place_in_gap": 1 / 3 - 1 / 2,
    "surprise": 0,
    "unexplained": log(1 - 0.5**2) / 3,
    "neighbours_present": 1,
    "readings_nearby": decayed(96, 1, 1) / 192,
    "familiar": 1,
}


def test_the_features_inside_a_gap(features):
    assert {name: features[name][1] for name in AT_STEP_1} == pytest.approx(AT_STEP_1, abs=1e-5)


def test_the_baselines_follow_the_peer(features):
    assert features["neighbours_alone"] == pytest.approx([2, 0, 6, 2], abs=1e-5)
    assert features["regression_alone"] == pytest.approx([1, 0, 3, 1], abs=1e-5)


def test_a_reading_is_shown_as_itself_and_its_candidates_come_from_the_other_readings(features):
    assert features["present"] == [1, 0, 0, 1]
    assert features["reading"] == pytest.approx([1, *np.clip(features["first"][1:3], -5, 5), 4])
    assert features["mean_line"] == pytest.approx([4, 2, 3, 1], abs=1e-5)
