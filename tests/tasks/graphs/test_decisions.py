"""Rare classes, baselines that win, and labels that are quantities."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torchmetrics.functional.classification import multiclass_f1_score

import graphmamba
from data_pipelines.graphs.quantities import are_quantities
from graphmamba.tasks.objective.class_scores import macro_f1
from graphmamba.tasks.objective.classes import Classes
from graphmamba.tasks.objective.outputs import UNCALIBRATED, in_units
from graphmamba.tasks.objective.quantities import Quantities
from tests.commands import QUICK, metrics

HALVES = {"train": torch.arange(5000), "val": torch.arange(5000, 10_000)}
THIRDS = dict(zip(("train", "val", "test"), torch.arange(300).chunk(3), strict=True))
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (RANDOM.normal(200, 3, 200).round(1), True),
        (RANDOM.integers(100_000, 900_000, 200), True),
        (RANDOM.integers(18, 90, 2000), True),
        (RANDOM.poisson(4, 500), True),
        (RANDOM.lognormal(2, 1, 500).round(), True),
        (RANDOM.integers(1, 6, 500), False),
        (RANDOM.integers(47, size=2000), False),
        (RANDOM.choice([10, 20, 30, 99], 200), False),
        (RANDOM.choice(RANDOM.integers(10_000, 99_999, 30), 600), False),
        (np.repeat(np.arange(7), [351, 217, 418, 818, 426, 298, 180]), False),  # Cora's
        (np.repeat(np.arange(8), 2 ** np.arange(8)[::-1]), False),
    ],
)
def test_prices_ages_and_counts_are_quantities_and_codes_are_not(labels, expected):
    assert are_quantities(labels.astype(float)) == expected


def test_macro_f1_is_that_of_torchmetrics():
    predicted, y = torch.randint(4, (2, 50))
    assert macro_f1(predicted, torch.eye(5)[y]) == pytest.approx(float(multiclass_f1_score(predicted, y, 5)))


def test_a_rare_class_is_predicted_near_the_best_threshold_and_its_probability_stays():
    """With true probabilities, the threshold that gives the best F1 score is half of that score."""
    y = (torch.rand(10_000) < 0.02).long()
    odds = 2.5 * (torch.randn(10_000) + 2.5 * y) - 2.5**2 / 2 + np.log(0.02 / 0.98)
    logits, classes = torch.stack([0 * odds, odds], 1)[5000:], Classes(y, HALVES, range(2))
    serving = classes.calibration(logits)
    assert torch.equal(serving.blended(logits), logits) and 0.1 < 1 / (1 + serving.class_weights[1]) < 0.45
    assert Classes(y, HALVES, range(2), "accuracy").calibration(logits) == UNCALIBRATED
    assert classes.baselines("val")["majority"]["accuracy"] == pytest.approx(1 - float(y[5000:].float().mean()))


def test_a_classifier_that_loses_to_the_majority_is_drawn_towards_it():
    classes, noise = Classes((torch.rand(10_000) < 0.3).long(), HALVES, range(2)), 3 * torch.randn(5000, 2)
    served = classes.calibration(noise).blended(noise)
    assert classes.scores(served, "val")["accuracy"] >= classes.baselines("val")["majority"]["accuracy"]
    assert float(served.softmax(1)[:, 1].mean()) == pytest.approx(0.3, abs=0.02)


def test_only_the_target_that_loses_to_a_baseline_is_blended():
    x = torch.randn(300, 2)
    y = torch.stack([50 + 3 * x[:, 0], x[:, 1] ** 2], 1).double()
    regression = Quantities(y, THIRDS, ["linear", "square"], features=lambda: x)
    outputs = regression.scaled * torch.tensor([0, 1])
    serving = regression.calibration(outputs[100:200])
    assert serving.share == (0, 1)
    torch.testing.assert_close(in_units(serving.blended(outputs, lambda: x), regression.targets), y, atol=1e-3, rtol=0)


def test_far_targets_are_within_reach_and_come_back_as_they_were():
    y = 10 + torch.rand(300, 1).double()
    y[::100], y[1::100] = 1e6, -999
    regression = Quantities(y, THIRDS, ["amount"], features=lambda: torch.zeros(300, 1))
    assert regression.scaled.abs().max() < 20 and regression.scaled[2:100].std() == pytest.approx(1, abs=0.05)
    torch.testing.assert_close(in_units(regression.scaled, regression.targets), y, rtol=1e-5, atol=0)
    mean = regression.baselines("val")["mean"]["mae"]
    assert mean == pytest.approx(float((y[100:200] - y[:100].mean()).abs().mean()))


def test_a_run_serves_and_explains_the_blend_that_it_scored(tmp_path, capsys):
    x = torch.randn(100, 2)
    data = Data(x, torch.randint(100, (2, 200)), y=7 + 2 * x[:, 0])
    trained = graphmamba.fit(data, "model=mlp", *QUICK, run_dir=tmp_path)
    assert "so the model serves ridge" in capsys.readouterr().out
    assert trained.predict(data)["prediction"].to_numpy() == pytest.approx(data.y.numpy(), abs=1e-2)
    assert metrics(tmp_path)["test"]["mae"] < 0.01 < metrics(tmp_path)["references"]["test"]["network"]["mae"]
    first = trained.explain(data, nodes=[4]).influence.iloc[0]
    assert [first["source"], first["feature"]] == [4, 0]
    assert first["influence"] == pytest.approx(2 * float(x[4, 0] - x[:, 0].mean()), abs=1e-2)


def test_a_class_of_two_percent_that_only_far_values_mark_is_found(tmp_path):
    y = (torch.arange(400) % 50 == 0).long()
    data = Data(torch.rand(400, 1) + y[:, None] * (90 + 20 * torch.rand(400, 1)), torch.randint(400, (2, 1200)), y=y)
    found = graphmamba.fit(data, *QUICK, "trainer.max_epochs=20", run_dir=tmp_path).predict(data)["prediction"]
    assert found[y.numpy() == 1].sum() >= 7 and found[y.numpy() == 0].mean() < 0.02
    assert metrics(tmp_path)["references"]["val"]["majority"]["accuracy"] == pytest.approx(78 / 80)
