"""The alerts of a whole table, and their picture."""

from pathlib import Path

import torch

from data_pipelines.series.series import Series
from data_pipelines.series.splits import step_at
from graphmamba.errors import SettingError
from graphmamba.models.detector.network import KINDS, Detector
from graphmamba.tasks.series.forecast.alerts.monitor import Monitor, Verdicts, calibrated_steps
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.plots import PANELS, as_shown
from graphmamba.tasks.serving.figures import saved_figure

COLOURS = {"sensor": "tab:red", "area": "tab:blue"}
BEFORE, AFTER = 72, 48  # the steps around an alert in its panel
NAMED_NODES = 40


def history_of(series: Series, start: object) -> Series:
    """The steps before ``start``. Without one, the first that are enough to set the thresholds."""
    series = series.up_to_last_reading()
    if start is None:
        return series.until(min(calibrated_steps(series), len(series.times)))
    if not 0 < (steps := step_at(series, start, "start")) < len(series.times):
        raise SettingError(f"start={start} must be after {series.times[0]} and by {series.times[-1]}.")
    return series.until(steps)


def verdicts_on(model: Forecaster, series: Series, false_alarms: float | None, start: object) -> Verdicts:
    """Those of a stream that takes the steps from ``start`` on. Without one, those on its history come before them."""
    history = history_of(series, start)
    steps = len(history.times)
    monitor, earlier = Monitor.calibrated(model, history, false_alarms, steps, Detector.read())
    later = monitor.after(model, series, steps, len(series.times))[1]
    if start is not None:
        return later
    return Verdicts(earlier.times.append(later.times), *map(torch.cat, zip(earlier[1:], later[1:], strict=True)))


def plot_alerts(verdicts: Verdicts, series: Series, path: Path) -> None:
    """All alerts by time and node, and the readings around the strongest of a few rows."""
    targets, times = series.num_targets, as_shown(verdicts.times)
    strength, steps = verdicts.scores.where(verdicts.flagged, 0).amax(2).max(0)
    rows = strength.argsort(descending=True, stable=True)[: min(PANELS, int((strength > 0).sum()))].tolist()
    overview = 1 + 0.13 * min(len(series.nodes), NAMED_NODES)
    with saved_figure(path, 1 + overview + 1.7 * len(rows)) as figure:
        top, *panels = figure.subplots(1 + len(rows), squeeze=False, height_ratios=[overview, *[1.5] * len(rows)])[:, 0]
        for place, kind in enumerate(KINDS):
            step, row = verdicts.flagged[..., place].nonzero().T.numpy()
            top.plot(times[step], row // targets, "s", color=COLOURS[kind], ms=2, alpha=0.4, mew=0)
            step, row = verdicts.raised[..., place].nonzero().T.numpy()
            top.plot(times[step], row // targets, "o", color=COLOURS[kind], ms=4, label=f"{kind} alert")
        named = range(0, len(series.nodes), -(-len(series.nodes) // NAMED_NODES))
        top.set_yticks(named, [series.nodes[node] for node in named], fontsize="x-small")
        top.set_ylim(len(series.nodes) - 0.5, -0.5)
        top.plot(times[[0, -1]], [0, 0], alpha=0)  # so that it spans all steps
        for axes, row in zip(panels, rows, strict=True):
            near = slice(max(int(steps[row]) - BEFORE, 0), int(steps[row]) + AFTER)
            readings, expected, flagged = (
                x[near, row].numpy() for x in (verdicts.readings, verdicts.expected, verdicts.flagged)
            )
            axes.plot(times[near], readings, ".-", color="0.35", label="readings", lw=1, ms=2)
            axes.plot(times[near], expected, color="tab:orange", label="expected", lw=1)
            for hit, kind in zip(flagged.T, KINDS, strict=True):
                axes.plot(times[near][hit], readings[hit], "o", color=COLOURS[kind], ms=3.5)
            variable = f", {series.variables[row % targets]}" * (targets > 1)
            axes.set_title(series.nodes[row // targets] + variable, loc="left", fontsize="medium")
        figure.legend(handles=[x for axes in (top, *panels[:1]) for x in axes.get_legend_handles_labels()[0]],
                      loc="outside lower center", ncols=4)  # fmt: skip
        sensors, areas = verdicts.raised.sum((0, 1)).tolist()
        figure.suptitle(f"{sensors:,} sensor and {areas:,} area alerts, up to {verdicts.times[-1]}")
