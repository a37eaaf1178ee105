from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import torch

from data_pipelines.errors import DataError
from data_pipelines.series import benchmarks


def last_value_errors(series, horizon):
    values = series.values[:, :, 0].double()
    origins = range(int(0.8 * len(values)) - 1, len(values) - horizon)
    return torch.stack([values[origin + 1 : origin + 1 + horizon] - values[origin] for origin in origins])


def by_weekday(series, keep=slice(None)):
    totals = pd.Series(series.values[:, :, 0].sum(1).numpy(), series.times)[keep]
    return totals.groupby(totals.index.day_name()).mean()


@pytest.mark.real_data
class TestPublishedFiles:
    @pytest.mark.parametrize(
        ("name", "shape", "changing"),
        [
            ("losloop", (2016, 207, 1), False),
            ("beijing_metro", (1800, 276, 1), False),
            ("chickenpox", (521, 20, 1), False),
            ("pedalme", (35, 15, 1), False),
            ("montevideo_bus", (744, 675, 1), False),
            ("england_covid", (61, 129, 1), True),
            ("twitter_tennis", (120, 1000, 3), True),
        ],
    )
    def test_sizes_are_the_published_ones(self, name, shape, changing):
        series = getattr(benchmarks, name)()
        assert series.values.shape == shape == (len(series.times), len({*series.nodes}), len(series.variables))
        assert series.values.isfinite().all() and series.edges.index.max() < shape[1]
        assert (series.edges.step is not None) == changing
        if changing:
            assert series.edges.step.unique_consecutive().tolist() == list(range(shape[0]))

    def test_losloop_has_its_last_value_error_and_no_rush_hour_at_weekends(self):
        series = benchmarks.losloop()
        assert last_value_errors(series, 12).abs().mean() == pytest.approx(4.408, abs=5e-4)
        assert set(by_weekday(series, series.times.hour == 8).nlargest(2).index) == {"Saturday", "Sunday"}

    def test_melbourne_has_its_error_of_last_week_and_quiet_nights(self):
        series = benchmarks.melbourne()
        assert series.values.shape == (16056, 55, 1) and series.times[-1] == pd.Timestamp("2022-10-31 23:00")
        test = int(0.8 * 16056)
        errors = (series.values[test:] - series.values[test - 168 : -168]).unfold(0, 24, 1)
        assert errors.abs().nanmean() == pytest.approx(79.6, abs=0.05)
        assert series.values.unflatten(0, (-1, 24)).nanmean((0, 2, 3)).argmin() == 4

    def test_montevideo_has_its_last_value_error_and_quiet_weekends(self):
        series = benchmarks.montevideo_bus()
        assert last_value_errors(series, 1).square().mean() == pytest.approx(3.323, abs=5e-4)
        assert list(by_weekday(series).nsmallest(2).index) == ["Sunday", "Saturday"]

    def test_covid_has_its_last_value_error_and_fewer_cases_at_weekends(self):
        series = benchmarks.england_covid()
        assert last_value_errors(series, 1).abs().mean() == pytest.approx(5.09, abs=5e-3)
        assert set(by_weekday(series).nsmallest(2).index) == {"Saturday", "Sunday"}
        assert series.times[-1] == pd.Timestamp("2020-05-12")

    def test_tennis_edges_are_among_the_mentions_of_their_own_step(self):
        series = benchmarks.twitter_tennis()
        edges, mentions = series.edges, series.values[:, :, 0]
        received = torch.zeros(120, 1000).index_put((edges.step, edges.index[1]), torch.ones(1), True)
        assert (received <= mentions).all()
        assert not (received[:-1] <= mentions[1:]).all()


def write_archive(path, **arrays):
    path.parent.mkdir()
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHMAMBA_DATA", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "file", "prefix", "second"),
    [
        ("metr_la", "METR-LA.zip", "", "2012-03-01 00:05:00"),
        ("pems_bay", "PEMS-BAY.zip", "pems_", "2017-01-01 00:05:00-08:00"),
    ],
)
def test_traffic_archives_give_raw_speeds_with_zeros_missing(data, name, file, prefix, second):
    readings = np.array([[[60.0, 0.0], [0.0, 0.0]], [[55.5, 0.003], [41.0, 0.003]]])
    matrix = np.array([[0, 0.5], [0, 0]])
    write_archive(data / name / file, **{f"{prefix}node_values": readings, f"{prefix}adj_mat": matrix})
    series = getattr(benchmarks, name)()
    np.testing.assert_array_equal(series.values, [[[60], [np.nan]], [[55.5], [41]]])
    assert (series.edges.index.tolist(), series.edges.weight.tolist()) == ([[0], [1]], [0.5])
    assert str(series.times[1]) == second


@pytest.mark.parametrize("matrix", [np.array([{"pickled": 1}]), np.eye(3)])
def test_an_archive_of_other_content_is_refused(data, matrix):
    write_archive(data / "metr_la" / "METR-LA.zip", adj_mat=matrix, node_values=np.ones((4, 2, 2)))
    with pytest.raises(DataError, match=r"METR-LA\.zip is not the published archive"):
        benchmarks.metr_la()
