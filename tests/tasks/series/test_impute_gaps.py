"""The gaps that training cuts, and the edges of places without a sensor."""

import numpy as np
import pandas as pd
import pytest
import torch

from data_pipelines.graphs.splits import PARTS
from data_pipelines.series import benchmarks
from data_pipelines.series.series import Places
from graphmamba.tasks.series.edges import edges_from_nearest
from graphmamba.tasks.series.impute.gap_generator import GapGenerator


def run_lengths(hidden):
    changes = np.diff(np.pad(hidden.astype(int), ((0, 0), (1, 1))).ravel())
    return np.flatnonzero(changes == -1) - np.flatnonzero(changes == 1)


def test_a_series_without_gaps_gets_points_outages_and_blackouts():
    hidden = (
        GapGenerator(np.zeros((50, 1, 100), bool), 1, 200).draw(20_000, 0.1, np.random.default_rng(0))[:, 0].numpy()
    )
    assert hidden.mean() == pytest.approx(0.1, abs=0.015)
    lengths = run_lengths(hidden)
    assert (lengths == 1).mean() > 0.5 and lengths.max() > 150
    assert hidden.all(0).mean() == pytest.approx(0.01, abs=0.005)


def test_nodes_that_fail_together_are_hidden_together():
    own = np.zeros((6, 1, 100), bool)
    own[:3, :, 40:50] = True
    hidden = GapGenerator(own, 1, 20).draw(20_000, 0.1, np.random.default_rng(0))[:, 0].numpy()
    assert (hidden[:3].all(0) & ~hidden[3:].any(0)).mean() == pytest.approx(0.1, abs=0.03)
    assert (hidden[3:].all(0) & ~hidden[:3].any(0)).mean() < 0.001


def test_a_place_gets_edges_from_the_nearest_sensors_and_gives_none():
    points = torch.tensor([[0, 0], [2, 0], [4, 0], [1, 0]], dtype=torch.float64)
    sensed = torch.tensor([True, True, True, False])
    edges = edges_from_nearest(Places("", points.float(), points, False), sensed, ~sensed, 2)
    assert sorted(edges.index.T.tolist()) == [[0, 3], [1, 3]]
    usual = (2 + 4 + 2 + 2 + 2 + 4) / 6
    assert edges.weight.tolist() == pytest.approx([1 / (1 + (1 / usual) ** 2)] * 2)


@pytest.mark.real_data
def test_aqi36_has_the_published_targets_and_shows_none_of_them():
    series = benchmarks.aqi36()
    tested, months = series.part == PARTS.index("test"), pd.DatetimeIndex(series.times).month
    assert int(series.withheld[tested].isfinite().sum()) == 20_434
    assert not (series.withheld.isfinite() & series.values.isfinite()).any()
    assert set(months[tested.numpy()]) == {3, 6, 9, 12}
    assert set(months[(series.part == PARTS.index("val")).numpy()]) == {2, 5, 8, 11}
