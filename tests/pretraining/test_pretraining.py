import numpy as np
import pytest
import torch

import graphmamba
from graphmamba.errors import SettingError
from graphmamba.models.pretrained.network import Architecture
from graphmamba.models.pretrained.weights import SHIPPED, read_weights, write_weights
from graphmamba.pretraining import optimising
from graphmamba.pretraining.lessons import draw
from graphmamba.pretraining.networks import generate
from graphmamba.pretraining.processes import Source
from graphmamba.pretraining.training import Recipe, pretrain
from graphmamba.runs.config import compose_training

SMALL, CPU = Architecture(channels=8, layers=1), torch.device("cpu")


@pytest.mark.parametrize("seasons", [(), (4,), (52,), (7, 364), (24, 168)])
def test_a_generated_network_has_a_number_at_every_step(seasons):
    for seed in range(20):
        nodes, steps = 1 + seed % 5, 16 + 40 * seed
        network = generate(np.random.default_rng(seed), nodes, steps, seasons)
        assert network.truth.shape == (nodes, steps) and np.isfinite(network.truth).all()
        assert network.edges.max(initial=0) < nodes


def test_a_drift_has_the_autocorrelation_of_its_time_scale():
    x = Source._reverting(np.random.default_rng(0).standard_normal((1, 100_000)), 10, smooth=False)[0]
    assert (x.var(), np.corrcoef(x[10:], x[:-10])[0, 1]) == pytest.approx((1, np.exp(-1)), abs=0.04)


@pytest.mark.parametrize("fills", [False, True])
def test_what_a_lesson_asks_for_is_hidden_from_its_windows(fills):
    for number in range(8):
        windows, truth, patches = draw(0, number, 600, fills)
        shown = windows[0].values[:, -windows[0].steps :]
        shown = shown if fills else shown.unflatten(1, (-1, 4))[:, patches].flatten(1)
        assert shown[truth.isfinite()].isnan().all() and truth.isfinite().any()
        if fills:
            torch.testing.assert_close(windows[1].values[:, -windows[0].steps :].flip(1), shown, equal_nan=True)
        else:
            assert windows[0].measured == windows[0].values.shape[1] - windows[0].steps + 4 * patches[0]


def test_a_stopped_pretraining_ends_with_the_weights_of_a_whole_one_which_predict_opens(tmp_path, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(optimising, "SAVE_EVERY", 2)
    recipe = Recipe(updates=4, lessons=2, cells=400)
    whole = pretrain(SMALL, recipe, tmp_path / "whole", CPU)
    with pytest.raises(KeyboardInterrupt):
        pretrain(SMALL, recipe, tmp_path / "parts", CPU, stop)
    torch.testing.assert_close(pretrain(SMALL, recipe, tmp_path / "parts", CPU).state_dict(), whole.state_dict())
    with pytest.raises(SettingError, match="other settings"):
        pretrain(SMALL, Recipe(updates=5), tmp_path / "parts", CPU)

    write_weights(tmp_path / "own.safetensors", whole, {})
    own, shipped = (
        graphmamba.pretrained(weights=x).predict("examples/speeds.csv") for x in (tmp_path / "own.safetensors", None)
    )
    assert not np.allclose(own["forecast"], shipped["forecast"])


def test_the_shipped_weights_are_small_and_are_those_of_the_default_recipe():
    assert SHIPPED.stat().st_size < 10e6
    size = read_weights(None)[1]
    assert size == Architecture().model_dump()
    assert size.items() <= compose_training(["dataset=csv", "model=pretrained"])["model"].items()
    assert Recipe.model_validate_json(graphmamba.files.read_tensors(SHIPPED)[1]["recipe"]) == Recipe()
