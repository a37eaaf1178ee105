"""Generates what the detector learns from: networks in which sensors go wrong and areas change, and their forecasts."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from graphmamba.models.detector.evidence import Evidence
from graphmamba.models.detector.neighbours import neighbours_of
from graphmamba.pretraining.networks import generate
from graphmamba.pretraining.processes import Array, Source
from graphmamba.pretraining.sensors import gaps

SOUND, SENSOR, AREA = range(3)
STEPS, EARLIER, CALM = 640, 400, 60  # that are judged; before those; and the first of them, which have no incident
SPAN = 16
CALENDARS = ((24, 168), (24, 168), (24, 168), (24,), (48, 336), (96,), (288,), (7,), (12,), ())


class Incidents(NamedTuple):
    """Each is ``[rows, STEPS]``, and ``inputs`` has the detector's channels too.

    ``spans`` numbers the stretches that one alert answers for: each incident, and ``SPAN`` steps between them. It is 0
    where nothing is judged.
    """

    inputs: Array
    labels: Array
    spans: Array


def draw(seed: int, number: int, networks: int) -> Incidents:
    rng, parts, rows = np.random.default_rng([seed, number]), [], 0
    for _ in range(networks):
        *arrays, neighbours = _network(rng)
        parts.append((*arrays, np.where(neighbours < 0, -1, neighbours + rows)))
        rows += len(neighbours)
    readings, forecasts, labels, spans, neighbours = map(np.concatenate, zip(*parts, strict=True))
    evidence = Evidence(neighbours)
    inputs = np.stack([evidence.step(*step) for step in zip(readings.T, forecasts.T, strict=True)], 1)
    return Incidents(inputs, labels, spans * np.isfinite(readings))


def _network(rng: np.random.Generator) -> tuple[Array, ...]:
    nodes = int(rng.integers(1, 7) if rng.random() < 0.3 else rng.integers(7, 30))
    seasons = CALENDARS[rng.integers(len(CALENDARS))]
    network, source = generate(rng, nodes, EARLIER + STEPS, seasons), Source(rng, nodes, EARLIER + STEPS)
    truth = _with_habits(source, _weather(source) if source.chance(0.25) else network.truth.astype(np.float64))
    neighbours = neighbours_of(truth[:, :EARLIER].T, network.edges)
    readings, labels, incident = truth.copy(), np.full(truth.shape, SOUND), np.zeros(truth.shape, int)

    def add(label: int, hit: Array) -> None:
        span, changed = _changed(source, readings[hit], truth[hit, EARLIER:].std(1, keepdims=True), label)
        if not incident[hit, span].any():
            differs = (changed != readings[hit, span]).any(1, keepdims=True)
            readings[hit, span], labels[hit, span], incident[hit, span] = changed, label * differs, span.start

    for _ in range(rng.poisson(2.5) if nodes > 2 else 0):
        centre = rng.integers(nodes)
        near = np.array([centre, *neighbours[centre, : min(rng.integers(2, 12), nodes - 1)]])
        add(AREA, np.arange(nodes) if source.chance(0.4) else near)
    for node in rng.integers(nodes, size=rng.poisson(2 * nodes)):
        add(SENSOR, np.array([node]))
    if source.chance(0.4):
        readings[gaps(source, source.between(0.005, 0.25))] = np.nan
    forecasts = _forecasts(source, truth, readings, seasons)
    step = np.arange(source.steps)
    spans = (np.diff(np.where(incident > 0, -incident, step // SPAN), prepend=0) != 0).cumsum(1)
    spans *= (step >= EARLIER + CALM) & ((incident > 0) | ~_leaps(truth))
    return *(x[:, EARLIER:] for x in (readings, forecasts, labels, spans)), neighbours


def _leaps(truth: Array) -> Array:
    """The steps after a leap of a series that seldom makes one. A fault looks the same, so they teach nothing."""
    moves = np.abs(np.diff(truth, prepend=truth[:, :1]))
    leaps = moves > 10 * moves.mean(1, keepdims=True)
    return maximum_filter1d(leaps & (leaps.sum(1, keepdims=True) <= 6), 7, origin=3)


def _weather(source: Source) -> Array:
    """One field that all sensors read, whose fronts reach them at different times. ``generate`` makes few so alike."""
    step, scale = np.arange(source.steps), source.between(8, 100)
    field = source.drift(scale, wild=source.chance(0.7))[0]
    fronts = source.spells(source.arrivals(source.between(0.2, 2) / scale, 1), scale, source.shocks(5))[0]
    field = field + fronts * source.between(0.2, 1.5)
    delays = (source.distances[0, :, None] - 0.5) * source.drift(scale)[0] * source.between(0.5, 8)
    x = np.interp(step - delays, step, field / field.std())
    for length, size in ((source.between(2, 30), source.between(0.05, 0.5)), (0.5, source.between(0.02, 0.25))):
        x += size * source.each(0.4) * source.drift(length, -1, wild=source.chance(0.7))
    x = np.logaddexp(0, source.between(0.7, 2.5) * x) * source.each(0.15) if source.chance(0.7) else x
    return (x * source.between(5, 200)).round() if source.chance(0.7) else x


def _with_habits(source: Source, x: Array) -> Array:
    """Some sensors often drop to zero or repeat themselves for a few steps. That is no news, and so no incident."""
    if not source.chance(0.3):
        return x
    rates = source.between(0.01, 0.05) * source.each(0.5) * (source.rng.random((source.nodes, 1)) < source.rng.random())
    hit = source.spells(source.arrivals(rates, 0.1), source.between(0.7, 4)) > 0.5
    if x.min() >= 0 and source.chance(0.5):
        return np.where(hit, 0, x)
    return np.take_along_axis(x, np.maximum.accumulate(np.where(hit, 0, np.arange(source.steps)), 1), 1)


def _changed(source: Source, x: Array, deviation: Array, label: int) -> tuple[slice, Array]:
    """Some steps of ``x``, and what they read after a spike, a stuck value, an offset, a drift, a gain or noise."""
    rng = source.rng
    kind = source.one_of(0.25, 0.22, 0.13, 0.2, 0.15) if label == SENSOR else source.one_of(0.15, 0.05, 0.3, 0.2, 0.3)
    length = int(source.between(1, 2.5) if kind == 0 else source.between(8 if kind in (1, 3) else 4, 80))
    start = int(rng.integers(EARLIER + CALM, source.steps - length))
    span, sign = slice(start, start + length), rng.choice((-1, 1))
    size = deviation * (source.between(0.7, 5) if source.chance(0.9) else source.between(5, 1000))
    size, true = size * np.exp(0.2 * rng.standard_normal(size.shape)), x[:, span]
    if kind == 1:
        return span, true[:, :1] + 0 * true
    if kind == 4:
        changed = true * (0 if source.chance(0.25) else source.between(1.5, 6) ** sign)
    elif kind == 5:
        changed = true + size / 2 * rng.standard_normal(length)
    else:
        changed = true + sign * size * (np.arange(1, length + 1) / length if kind == 3 else 1)
    if x.min() >= 0 and source.chance(0.9):
        changed = changed.clip(0)
    return span, changed if (true % 1).any() else changed.round()


def _forecasts(source: Source, truth: Array, readings: Array, seasons: tuple[int, ...]) -> Array:
    """One step ahead, by a regression on earlier steps and cycles that varies as users' forecasters do."""
    centre, unit = truth.mean(1, keepdims=True), truth.std(1, keepdims=True) + 1e-9
    origin = 0 * centre if truth.min() >= 0 and source.chance(0.6) else centre
    knee = unit * (source.between(0.1, 1) if origin is not centre else source.between(1, 4))
    clean, read = (np.arcsinh((x - origin) / knee) for x in (truth, readings))
    mean, alpha, limit = clean.mean(1, keepdims=True), source.between(0.03, 0.4), source.between(2, 30)

    def terms(z: Array) -> Array:
        table = pd.DataFrame((z - mean).T).ffill().fillna(0)
        table = table.clip(-limit * clean.std(1), limit * clean.std(1), axis=1)
        found = [table.shift(1), table.shift(2), table.shift(1).ewm(alpha=alpha).mean()]
        for season in seasons:
            cycles = np.stack([table.shift(season * k).bfill().fillna(0) for k in range(1, 2 + min(400 // season, 5))])
            profile = pd.DataFrame(np.median(cycles, 0))
            found += [profile, profile.shift(1), profile.shift(1).ewm(alpha=alpha).mean()]
        return np.nan_to_num(np.stack([x.to_numpy().T for x in found], 2))

    inputs, wanted = terms(clean)[:, EARLIER:], (clean - mean)[:, EARLIER:]
    weights = np.linalg.lstsq(inputs.reshape(wanted.size, -1), wanted.ravel(), 1e-4)[0]
    return np.sinh((terms(read) @ weights + mean).clip(-30, 30)) * knee + origin
