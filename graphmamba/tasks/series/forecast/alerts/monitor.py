"""Judges a series' readings, step after step, and raises alerts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from data_pipelines.errors import DataError
from data_pipelines.series.recent import padded
from data_pipelines.series.series import Series
from data_pipelines.tables.times import as_numbers
from graphmamba.models.detector.network import KINDS, Detector
from graphmamba.nn.block import State
from graphmamba.tasks.series.forecast.alerts.scanner import WARM_UP, Scanner, neighbouring_rows
from graphmamba.tasks.series.forecast.alerts.thresholds import QUIET, rate_of, thresholds_for
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.serving import RollingForecasts
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.series.tables import with_node_parts
from graphmamba.tasks.serving.stream_state import with_prefix

CALIBRATED_READINGS, CALIBRATED_STEPS = 25_000, (500, 5_000)
MIN_STEPS = 2 * WARM_UP
LEAP = 4  # A score so far above the recent ones is a new alert, or a false one would hide a gross fault after it.
ALIKE_STEPS = 2_000  # that tell which sensors are alike


class Verdicts(NamedTuple):
    """On some steps. The tensors are ``[steps, rows]``, and from ``scores`` on ``[steps, rows, KINDS]``.

    Attributes:
        scores: The log-odds above their thresholds.
        flagged: Whether a reading is held to be of that kind. It is of at most one.
        raised: Whether an alert starts there.
    """

    times: pd.Index
    readings: Tensor
    expected: Tensor
    scores: Tensor
    flagged: Tensor
    raised: Tensor

    @classmethod
    def none(cls, times: pd.Index) -> Self:
        readings, scores = torch.zeros(0, 0, dtype=torch.float64), torch.zeros(0, 0, len(KINDS))
        return cls(times[:0], readings, readings, scores, scores > 0, scores > 0)

    def since(self, step: int) -> Self:
        return type(self)(*(x[step:] for x in self))

    def table(self, metadata: SeriesMetadata, chosen: Tensor) -> pd.DataFrame:
        """Of the ``chosen`` readings ``[steps, rows]``."""
        (step, row), targets = chosen.nonzero().T.numpy(), metadata.num_targets
        kind = (self.flagged[chosen] * torch.arange(1, 1 + len(KINDS))).sum(1).numpy()
        columns = {"time": self.times[step], "node": np.array(metadata.nodes)[row // targets]}
        columns |= {"variable": np.array(metadata.variables)[row % targets]} if targets > 1 else {}
        columns |= {"kind": np.array(["sound", *KINDS])[kind]}
        columns |= {"value": self.readings[chosen].numpy(), "expected": self.expected[chosen].numpy()}
        scores = self.scores[chosen].double().round(decimals=3).T.numpy()
        columns |= {f"{name}_score": x for name, x in zip(KINDS, scores, strict=True)}
        return with_node_parts(pd.DataFrame(columns), metadata)

    def alerts(self, metadata: SeriesMetadata) -> pd.DataFrame:
        return self.table(metadata, self.raised.any(2))


@dataclass(frozen=True)
class Monitor:
    """As it stands after a series' settled steps. Later ones may still change, and are judged anew each time.

    Attributes:
        thresholds: ``[KINDS]``.
        recent: ``[QUIET, rows, KINDS]``, the scores of the last steps where they were flagged, and else -inf.
        told: ``[rows, KINDS]``, the time of the last alert, so that none is raised twice.
        basis: ``[steps, nodes, variables]``, the later steps as they last were.
        expected: ``[steps + 1, rows]``, the forecasts of those and of the next; NaN where none was made.
    """

    scanner: Scanner
    thresholds: Tensor
    recent: Tensor
    told: Tensor
    basis: Tensor
    expected: Tensor

    @classmethod
    def calibrated(
        cls,
        model: Forecaster,
        history: Series,
        false_alarms: float | None,
        settled: int,
        detector: Detector,
        expected: Tensor | None = None,
    ) -> tuple[Self, Verdicts]:
        """Learns what is usual from the end of ``history``, and gives its verdicts on that.

        ``expected`` spares it the forecasts, if those of earlier verdicts on the same history are at hand.
        """
        rate, end = rate_of(false_alarms, model.metadata.clock), len(history.times)
        values = history.values[..., : history.num_targets]
        first, rows = max(end - calibrated_steps(history), model.metadata.lookback), values[0].numel()
        if (steps := int(values[first:].isfinite().sum(0).max())) < MIN_STEPS:
            raise DataError(
                f"Alerts learn what is usual from {MIN_STEPS} readings of a sensor, after the first "
                f"{model.metadata.lookback} steps, and the history has {steps}. Add earlier rows."
            )
        edges = history.edges.index if model.metadata.num_edges is None else model.edge_index.cpu()
        scanner = Scanner(detector, neighbouring_rows(values[-ALIKE_STEPS:], edges), {}, {})
        readings = values[first:].flatten(1)
        expected = padded(readings[:0].double() if expected is None else expected, 0, len(readings) + 1, torch.nan)
        expected = _completed(expected, model, history, first, settled)
        scanner, odds = _scanned(scanner, readings, expected, settled - first)
        never = torch.full((rows, len(KINDS)), -torch.inf, dtype=torch.float64)
        thresholds = thresholds_for(odds, rate / history.num_targets)
        monitor = cls(scanner, thresholds, never.float().repeat(QUIET, 1, 1), never, history.values[:0], expected[:1])
        return monitor.judged(history, first, settled, expected, odds)

    def after(
        self, model: Forecaster, series: Series, first: int, settled: int, state: State | None = None
    ) -> tuple[Self, Verdicts]:
        """Judges the steps from ``first``, which were not settled. Those before ``settled`` now are.

        ``state`` is the forecaster's before ``first``, where it carries one.
        """
        grown, values = self._with_nodes(series), series.values[first:]
        both = min(len(values), len(grown.basis))
        same = values[:both].isclose(grown.basis[:both], 0, 0, equal_nan=True).flatten(1).all(1)
        expected = padded(grown.expected[: 1 + int(same.cumprod(0).sum())], 0, len(values) + 1, torch.nan)
        expected = _completed(expected, model, series, first, settled, state)
        readings = values[..., : series.num_targets].flatten(1)
        scanner, odds = _scanned(grown.scanner, readings, expected, settled - first)
        return replace(grown, scanner=scanner).judged(series, first, settled, expected, odds)

    def expecting(self, forecast: Tensor) -> Self:
        """With the forecast ``[nodes, targets]`` of the next step, so that it need not be made again."""
        return replace(self, expected=torch.cat([self.expected[:-1], forecast.cpu().double().view(1, -1)]))

    def judged(self, series: Series, first: int, settled: int, expected: Tensor, odds: Tensor) -> tuple[Self, Verdicts]:
        """Raises the alerts of the steps from ``first`` on, which have those forecasts and log-odds."""
        scores, times = odds - self.thresholds, series.times[first:]
        high = odds.where(scores > 0, -torch.inf)
        flagged = (scores > 0) & (high.argmax(2, keepdim=True) == torch.arange(len(KINDS)))
        recent = torch.cat([self.recent, scores.where(flagged, -torch.inf)])
        stamps = torch.tensor(as_numbers(series.times[first - 1 :]), dtype=torch.float64)[:, None, None]
        # An alert that lies ahead was on a snapshot with a wrong time, and must not silence those before it.
        told = self.told.where(self.told <= stamps[-1], -torch.inf)
        raised = flagged & (scores > recent.unfold(0, QUIET, 1).amax(-1)[:-1] + LEAP) & (stamps[1:] > told)
        told = torch.cat([told[None], stamps[1:].where(raised, -torch.inf)]).amax(0)
        done, readings = settled - first, series.values[first:, :, : series.num_targets].flatten(1)
        basis, ahead = series.values[settled:].clone(), expected[done:].clone()
        monitor = replace(self, recent=recent[done : done + QUIET].clone(), told=told, basis=basis, expected=ahead)
        return monitor, Verdicts(times, readings, expected[:-1], scores, flagged, raised)

    def _with_nodes(self, series: Series) -> Self:
        nodes, values = len(series.nodes), series.values[..., : series.num_targets]
        if (rows := nodes * series.num_targets) == len(self.told):
            return self
        return type(self)(
            self.scanner.with_rows(neighbouring_rows(values, torch.zeros(2, 0, dtype=torch.long))),
            self.thresholds,
            padded(self.recent, 1, rows, -torch.inf),
            padded(self.told, 0, rows, -torch.inf),
            padded(self.basis, 1, nodes, torch.nan),
            padded(self.expected, 1, rows, torch.nan),
        )

    def tensors(self) -> dict[str, Tensor]:
        """All of it. With the detector's weights among them, those of a later release do not change it."""
        scanner = self.scanner
        groups = {"means": scanner.means, "state": scanner.state, "weights": scanner.detector.state_dict()}
        own = {name: x for name, x in vars(self).items() if name != "scanner"} | {"neighbours": scanner.neighbours}
        return own | {f"{group}.{name}": x for group, each in groups.items() for name, x in each.items()}

    @classmethod
    def restored(cls, tensors: dict[str, Tensor], options: dict[str, object]) -> Self:
        """From ``tensors``, and the detector's ``options``."""
        means, state, weights = (with_prefix(tensors, f"{group}.") for group in ("means", "state", "weights"))
        scanner = Scanner(Detector.of(weights, options), tensors["neighbours"], means, state)
        return cls(scanner, *(tensors[name] for name in ("thresholds", "recent", "told", "basis", "expected")))


def calibrated_steps(series: Series) -> int:
    """How many steps set the thresholds. Each costs a forecast."""
    return int(np.clip(CALIBRATED_READINGS // (len(series.nodes) * series.num_targets), *CALIBRATED_STEPS))


def _scanned(scanner: Scanner, readings: Tensor, expected: Tensor, settled: int) -> tuple[Scanner, Tensor]:
    """The scanner after so many steps, and the log-odds of all."""
    scanner, odds = scanner.after(readings[:settled], expected[:settled])
    return scanner, torch.cat([odds, scanner.after(readings[settled:], expected[settled:-1])[1]])


@torch.no_grad()
def _completed(
    expected: Tensor, model: Forecaster, series: Series, first: int, settled: int, state: State | None = None
) -> Tensor:
    """``expected``, from step ``first`` on, with a forecast of each step that has readings, and of step ``settled``."""
    steps = torch.arange(first, first + len(expected))
    has_readings = series.values[first:, :, : series.num_targets].isfinite().flatten(1).any(1)
    needed = (padded(has_readings, 0, len(steps), False) | (steps == settled)) & expected.isnan().all(1)
    if not needed.any():
        return expected
    rolling, expected = RollingForecasts(model, series), expected.clone()
    begun = (None, 0) if state is None else (dict(state), first)
    with tqdm(desc="Forecasts", total=int(needed.sum()), unit="step", delay=3, leave=False, disable=None) as bar:
        for output in rolling.outputs(steps[needed] - 1, *begun):
            expected[output.origins + 1 - first] = rolling.blended(output)[:, 0].flatten(1).cpu().double()
            bar.update(len(output.origins))
    return expected
