import pytest
import torch

from data_pipelines.series.generated import ring
from graphmamba.tasks.series.forecast.added_faults import with_added_faults
from tests.commands import train


def test_the_stated_share_is_spoiled_and_a_larger_share_spoils_those_readings_too():
    series = ring(nodes=40, steps=2000)
    few, many = (with_added_faults(series, share, torch.ones(40, 1)).values for share in (0.1, 0.4))
    present = series.values.isfinite()
    spoiled = [(x != series.values)[present] for x in (few, many)]
    assert [x.float().mean() for x in spoiled] == pytest.approx([0.1, 0.4], rel=0.1)
    assert spoiled[1][spoiled[0]].all()
    assert few.isnan()[present].float().mean() == pytest.approx(0.1 * 2 / 3, rel=0.15)


def test_a_forecast_reads_the_faults_and_is_scored_against_the_true_readings(tmp_path):
    words = "dataset=generated_series", "model=last_value", "task.robust=false", "plot=false"
    clean, faulty = (train(tmp_path / str(share), *words, f"task.faults={share}")["test"] for share in (0, 0.4))
    assert faulty["mae"] > 1.2 * clean["mae"]
    assert faulty["mae"] / faulty["wape"] == pytest.approx(clean["mae"] / clean["wape"])  # the mean size of a target
