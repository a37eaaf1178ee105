import numpy as np
import pytest
import torch

from graphmamba.files import read_tensors
from graphmamba.models.detector.evidence import CHANNELS, Evidence, _weighted_median
from graphmamba.models.detector.neighbours import neighbours_of
from graphmamba.models.detector.network import SHIPPED, Detector
from graphmamba.pretraining.detector import DetectorRecipe, incident_loss, pretrain_detector

NO_EDGES = np.zeros((2, 0), int)


def evidence_on(readings, forecasts):
    evidence = Evidence(neighbours_of(readings, NO_EDGES))
    return np.stack([evidence.step(*step) for step in zip(readings, forecasts, strict=True)])


def test_neighbours_are_the_linked_and_the_alike_and_never_the_node_itself():
    noise = np.random.default_rng(0).standard_normal((300, 20))
    readings = noise[:, :1] + noise * np.linspace(0, 3, 20) ** 2
    found = neighbours_of(readings, np.array([[19], [0]]))
    assert 19 in found[0] and 0 in found[19] and found[0, :2].tolist() == [1, 2]
    assert 19 not in neighbours_of(readings, NO_EDGES)[0]
    assert (found != np.arange(20)[:, None]).all()
    assert neighbours_of(readings[:, :2], NO_EDGES)[:, :2].tolist() == [[1, -1], [0, -1]]


def test_a_weighted_median_skips_what_is_missing():
    x, weights = np.array([[5.0, np.nan, 1, 3]] * 2), np.array([[1.0, 9, 1, 1], [3, 9, 1, 1]])
    assert _weighted_median(x, weights).tolist() == [3, 5]


@pytest.mark.parametrize("seed", range(3))
def test_evidence_does_not_depend_on_units_and_is_finite_on_any_readings(seed):
    rng = np.random.default_rng(seed)
    readings = 5 + rng.standard_normal((60, 1)) + rng.standard_normal((60, 5))
    readings[rng.random(readings.shape) < 0.2] = np.nan
    forecasts, units = np.full_like(readings, 5), 10.0 ** rng.integers(-6, 9, 5)
    found = evidence_on(readings, forecasts)
    assert found.shape == (60, 5, CHANNELS) and not found[np.isnan(readings)].any()
    np.testing.assert_allclose(evidence_on(readings * units, forecasts * units)[20:], found[20:], atol=1e-3)

    readings[:, 0], readings[:, 1], readings[30, 2], readings[0, 3] = 0, np.nan, 1e300, -1e300
    evidence = Evidence(neighbours_of(readings, NO_EDGES))
    assert all(np.isfinite(evidence.step(*step)).all() for step in zip(readings, forecasts, strict=True))
    assert all(np.isfinite(x[[0, 2, 3, 4]]).all() for x in evidence.means.values())


def test_one_high_step_answers_for_its_whole_incident():
    labels, spans = torch.tensor([[0, 0, 1, 1, 1]]), torch.tensor([[1, 1, 2, 2, 2]])

    def loss(*high):
        odds = torch.full((1, 5, 2), -10.0)
        odds[0, list(high), 0] = 10
        return 10 * float(incident_loss(odds, labels, spans))

    # Each wrong step costs 0.05 × 10, and a wrong span 10, less the logarithm of its three steps if it is missed.
    assert [loss(2, 3, 4), loss(3), loss(), loss(0, 2, 3, 4)] == pytest.approx([0, 1, 11.5 - np.log(3), 10.5], abs=0.01)


def test_the_shipped_detector_is_that_of_the_default_recipe_which_writes_one_that_opens(tmp_path):
    assert DetectorRecipe.model_validate_json(read_tensors(SHIPPED)[1]["recipe"]) == DetectorRecipe()
    pretrain_detector(tmp_path, print, DetectorRecipe(updates=2, networks=1, rows=2, update="gru"))
    assert Detector.read(tmp_path / "weights.safetensors").options["update"] == "gru"
