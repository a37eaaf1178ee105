"""The linear estimates of a missing reading, against dense algebra and pandas."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st

import graphmamba
from graphmamba.tasks.series.impute.autoregression import LAGS, fit_equations, smoothed
from graphmamba.tasks.series.impute.kernels import decayed_sums, regressed
from graphmamba.tasks.series.impute.predictor import ImputePredictor
from graphmamba.tasks.series.impute.readings import filled_linearly

SEEDS = st.integers(0, 999)


def gappy(random, *shape):
    return np.where(random.random(shape) < random.random(), np.nan, random.normal(size=shape))


@given(SEEDS, st.integers(1, 30))
def test_interpolation_over_uneven_times_is_that_of_pandas(seed, steps):
    random = np.random.default_rng(seed)
    x, times = gappy(random, 3, steps), random.uniform(0.1, 3, steps).cumsum()
    expected = pd.DataFrame(x.T, times).interpolate("index", limit_direction="both").fillna(0).T.to_numpy()
    assert filled_linearly(torch.tensor(x), torch.tensor(times)).numpy() == pytest.approx(expected, abs=1e-5)


@given(SEEDS, st.integers(1, 30))
def test_the_two_way_scan_weighs_every_other_reading_by_its_distance(seed, steps):
    random = np.random.default_rng(seed)
    x, elapsed = gappy(random, 2, steps), random.uniform(0, 1, steps)
    weights = np.exp(-np.abs(np.subtract.outer(elapsed.cumsum(), elapsed.cumsum()))) - np.eye(steps)
    total, weight = decayed_sums(torch.tensor(x), torch.tensor(np.exp(-elapsed)))
    assert total.numpy() == pytest.approx(np.nan_to_num(x) @ weights, abs=1e-5)
    assert weight.numpy() == pytest.approx(np.isfinite(x) @ weights, abs=1e-5)


@given(SEEDS, st.integers(1, 5))
def test_a_regression_is_solved_anew_for_the_peers_that_have_a_reading(seed, most):
    random = np.random.default_rng(seed)
    x, roots, fold = gappy(random, 5, 20), random.normal(size=(2, 1, 6, 12)), np.arange(20) // 10
    covariance, peers = roots @ roots.swapaxes(2, 3), np.array([3, 0, 4, 1, -1])
    found = regressed(*map(torch.tensor, (x, peers[None], covariance, fold)), most)[0][0]
    for step in range(20):
        used, matrix = np.flatnonzero(np.isfinite(x[peers[:4], step]))[:most], covariance[fold[step], 0]
        expected = matrix[5, used] @ np.linalg.solve(matrix[np.ix_(used, used)], x[peers[used], step])
        assert float(found[step]) == pytest.approx(expected if len(used) else np.nan, abs=1e-4, nan_ok=True)


def test_the_autoregression_finds_a_copy_that_lags_by_a_step():
    x = torch.randn(2, 1, 4000)
    x[1] = 0.8 * x[0].roll(1, 1) + 0.5 * x[1]
    equations = fit_equations(x, torch.ones_like(x, dtype=torch.bool), torch.tensor([[1], [0]]), 1)[0]
    expected = torch.tensor([[[0, 1], [0, 0], [0, 0]], [[0, 1 / 0.5], [-0.8 / 0.5, 0], [0, 0]]])
    torch.testing.assert_close(equations, expected, atol=0.1, rtol=0)


@given(SEEDS)
def test_the_smoother_gives_the_least_squares_solution_of_the_equations(seed):
    random, steps, peers = np.random.default_rng(seed), 12, np.array([[1, 2], [0, 2], [1, 0]])
    x, missing = random.normal(size=(3, steps)), (random.random((3, steps)) < 0.4) & (np.arange(steps) > 0)
    equations, fold = 0.2 * random.normal(size=(2, 3, 1 + LAGS, 3)), np.arange(steps) // 7
    equations[:, :, 0, 2] = 1
    dense = np.zeros((3, steps, 3, steps))
    for row, step, lag in np.ndindex(3, steps, 1 + LAGS):
        dense[row, step, [*peers[row], row], max(step - lag, 0)] += equations[fold[step], row, lag]
    dense, free, expected = dense.reshape(3 * steps, -1), missing.ravel(), x.flatten()
    expected[free] = np.linalg.lstsq(dense[:, free], -dense[:, ~free] @ expected[~free])[0]
    given = torch.tensor(x[:, None]).float(), torch.tensor(missing[:, None]), torch.tensor(peers)
    found = smoothed(*given, torch.tensor(equations).float(), torch.tensor(fold))[:, 0]
    assert found.numpy()[missing] == pytest.approx(expected[free], abs=1e-3)


TRANSITION = np.array([[0.5, 0.0, -0.4], [0.8, 0.1, 0.0], [0.0, 0.7, -0.3]])
NOISE = np.array([[1.0, 0.0, 0.0], [0.4, 0.5, 0.0], [-0.3, 0.2, 0.5]])


@pytest.mark.parametrize("model", ["autoregression", "graphmamba"])
def test_the_whole_model_fills_a_gaussian_process_with_its_conditional_mean(model):
    """``x_t = TRANSITION·x_{t−1} + NOISE·e_t``. A network whose head gives zeros leaves the autoregression as it is."""
    x, steps = np.random.default_rng(0).normal(size=(5000, 3)) @ NOISE.T, 60
    for step in range(1, len(x)):
        x[step] += TRANSITION @ x[step - 1]
    table = pd.DataFrame(50 + 3 * x, pd.RangeIndex(len(x), name="time"), list("abc"))
    task = graphmamba.build(table, "task.seasons=[]", task="impute", model=model)
    if model == "graphmamba":
        torch.nn.init.zeros_(task.model.head.output.weight)
    gaps = np.zeros((steps, 3), bool)
    gaps[5, 0] = gaps[12:15, 1] = gaps[20] = gaps[26:28] = gaps[33:45, 2] = gaps[38:41, 0] = gaps[52, 1:] = True
    found = ImputePredictor(task.model.eval(), {}).predict(table[:steps].mask(gaps))["value"].to_numpy()

    whiten = np.kron(np.eye(steps), np.linalg.inv(NOISE)) @ (
        np.eye(3 * steps) - np.kron(np.eye(steps, k=-1), TRANSITION)
    )
    precision, free = whiten.T @ whiten, gaps.ravel()
    mean = -np.linalg.solve(precision[free][:, free], precision[free][:, ~free] @ x[:steps].ravel()[~free])
    assert found[free] == pytest.approx(50 + 3 * mean, abs=0.3)  # a reading's deviation is about 4
