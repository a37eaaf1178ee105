"""The work of the ``predict`` command."""

from pathlib import Path
from typing import Any

from data_pipelines.series.times import future_times
from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.plots import plot_ahead
from graphmamba.runs.forecast_tables import forecast_table
from graphmamba.runs.trained import TrainedForecaster, load
from graphmamba.validation import Settings, parse


class PredictSettings(Settings):
    run_dir: str | int | None
    series: str | None
    edges: str | None
    out: str
    plot: str | None
    trust_code: bool
    dataset: dict[str, Any]


def write_forecast(config: dict[str, Any]) -> None:
    settings: PredictSettings = parse(PredictSettings, config, "")
    if settings.run_dir is None or settings.series is None:
        raise SettingError("predict needs run_dir=<a finished run> and series=<the latest readings>.")
    inputs = [Path(name).expanduser().resolve() for name in (settings.series, settings.edges) if name]
    if Path(settings.out).expanduser().resolve() in inputs:
        raise SettingError(f"out={settings.out} would overwrite an input. Choose another file.")
    trained = load(str(settings.run_dir), trust_code=settings.trust_code)
    if not isinstance(trained, TrainedForecaster):
        raise SettingError(f"{settings.run_dir} classifies nodes. Use graphmamba.load(...).predict(graph) from Python.")

    facts = trained._model.facts
    series, forecast = trained._forecast(settings.series, settings.edges, settings.dataset)
    times = future_times(series.times[-1], facts.clock.period, facts.horizon)
    if settings.plot is not None:
        plot_ahead(series, times, forecast[:, :, 0], Path(settings.plot).expanduser())
    write_table(forecast_table(facts, series, forecast), settings.out)
    print(f"Wrote {settings.out}: {len(facts.nodes)} nodes, from {times[0]} to {times[-1]}.")
