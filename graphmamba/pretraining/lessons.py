"""Draws the windows that pretraining learns from, and hides what is to be estimated in them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmamba.models.pretrained.scale import GOLDEN
from graphmamba.models.pretrained.window import PATCH, Window, hidden_spans, in_patches, reach_of
from graphmamba.pretraining.networks import Network, generate
from graphmamba.pretraining.processes import Source, between
from graphmamba.pretraining.sensors import gaps

STOCK = 150  # networks of each calendar
RENEWAL = 2e-4  # new long networks for each cell of a lesson

# The seasons that a calendar suggests, the share of the lessons, and the usual length of a series.
CALENDARS: dict[tuple[int, ...], tuple[float, int]] = {
    (24, 168): (0.28, 2200),
    (48, 336): (0.03, 3000),
    (96, 672): (0.04, 4000),
    (72, 360): (0.02, 2000),
    (288, 2016): (0.09, 6300),
    (7, 364): (0.11, 900),
    (52,): (0.13, 400),
    (12,): (0.09, 240),
    (4,): (0.08, 120),
    (): (0.07, 400),
    (0,): (0.06, 1200),  # any period
}


class Lesson(NamedTuple):
    """Several networks of one calendar and length, as one window or as the two that fill a gap.

    Attributes:
        truth: ``[rows, steps]`` of the hidden ``patches`` of a forecast, or of all that the stack reads.
            NaN has no loss.
    """

    windows: tuple[Window, ...]
    truth: Tensor
    patches: Tensor | None


@lru_cache(2 * STOCK * len(CALENDARS))
def _network(seed: int, seasons: tuple[int, ...], steps: int, number: int) -> Network:
    rng = np.random.default_rng([seed, *seasons, number])
    return generate(rng, int(between(rng, 1, 10 if steps > 1000 else 20)), steps, seasons)


def _stretch(rng: np.random.Generator, network: Network, length: int) -> Network:
    """Any ``length`` steps of it. Some sensors may start late."""
    steps = slice(start := rng.integers(network.truth.shape[1] - length + 1), start + length)
    readings = network.readings[:, steps]
    if rng.random() < 0.06:
        readings = np.where(np.arange(length) < length * rng.uniform(-1, 1, (len(readings), 1)), np.nan, readings)
    return Network(network.truth[:, steps], readings, network.edges, [x[..., steps] for x in network.known])


def draw(seed: int, number: int, cells: int, fills: bool) -> Lesson:
    """The lesson of that number, in which the stack reads about so many ``cells``.

    Generating takes about as long as learning. So lessons draw from a stock that is slowly renewed, and each network
    serves several of them with another stretch of its steps.
    """
    rng, shares = np.random.default_rng([seed, number]), np.cumsum([share for share, _ in CALENDARS.values()])
    seasons, (share, longest) = list(CALENDARS.items())[shares.searchsorted(number * GOLDEN % 1 * shares[-1])]
    newest = 8 + int(number * share * cells * RENEWAL * (3 if longest < 1000 else 1))
    oldest = max(newest - STOCK, 0)
    if seasons == (0,):
        period = int(between(rng, 2, 200))
        seasons = (period, period * int(rng.integers(2, 13)))[: rng.integers(1, 3)]
    length = in_patches(int(between(rng, 16, longest) if rng.random() < 0.25 else longest * between(rng, 0.25, 1)))
    steps = min(in_patches(int(rng.uniform(96, 288))), length)
    horizon = between(rng, 2, 24) if len(seasons) < 2 or rng.random() < 0.35 else between(rng, 12, 56)
    if rng.random() < 0.04:
        horizon, steps = between(rng, 24, 400), min(600, length)
    horizon = in_patches(int(min(horizon, 0.65 * steps if steps > 200 else steps / 3)))
    length = min(length, steps + reach_of(seasons))

    rows, networks = max(cells // (steps + length // 12) // (1 + fills), 3), list[Network]()
    while sum(len(x.truth) for x in networks) < rows - 2:
        network = _network(seed, seasons, in_patches(longest + longest // 4), int(rng.integers(oldest, newest)))
        networks.append(_stretch(rng, network, length))
    truth, readings = (np.concatenate(each) for each in list(zip(*networks, strict=True))[:2])
    seasons = tuple(season for season in seasons if season < length - (0 if fills else horizon))
    if fills:
        hidden = np.concatenate([gaps(Source(rng, len(x.truth), length), rng.uniform(0.1, 0.35)) for x in networks])
        start = int(rng.integers(length - steps + 1))
        window = _window(networks, np.where(hidden, np.nan, readings), steps, length, seasons)
        return Lesson(
            window.both_ways(start), torch.from_numpy(np.where(hidden, truth, np.nan)[:, start:][:, :steps]), None
        )

    hidden = hidden_spans(rng, steps // PATCH, horizon // PATCH)
    lost = length - steps + (hidden[:, None] * PATCH + np.arange(PATCH)).ravel()
    readings[:, lost] = np.nan
    window = _window(networks, readings, steps, int(lost[0]), seasons)
    return Lesson((window,), torch.from_numpy(truth[:, lost]), torch.from_numpy(hidden))


def _window(networks: list[Network], values: np.ndarray, steps: int, measured: int, seasons: tuple[int, ...]) -> Window:
    sizes = [len(x.truth) for x in networks]
    starts = np.cumsum([0, *sizes])
    known = np.zeros((len(values), max(len(x.known) for x in networks), values.shape[1]), np.float32)
    for start, network in zip(starts, networks, strict=False):
        for column, covariate in enumerate(network.known):
            known[start : start + len(network.truth), column] = covariate
    edges = torch.from_numpy(np.hstack([x.edges + start for x, start in zip(networks, starts, strict=False)]))
    group = torch.from_numpy(np.arange(len(sizes)).repeat(sizes))
    pooled, weights = torch.ones(len(group), dtype=torch.bool), torch.ones(edges.shape[1])
    return Window(
        torch.from_numpy(values), steps, measured, seasons, group, pooled, edges, weights, torch.from_numpy(known).mT
    )
