"""The work of the ``predict`` command."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import PositiveInt

from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.series.times import future_times
from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.plots import plot_ahead
from graphmamba.runs.datasets import load_data
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.trained import load
from graphmamba.runs.trained.forecast_tables import forecast_table
from graphmamba.validation import Settings, parse

FILES = ("series", "nodes", "edges", "events", "pairs", "known", "past")
OPTIONS = {
    "forecast": ("series", "edges", "known", "past", "plot"),
    "node": ("nodes", "edges", "embedding"),
    "link": ("nodes", "edges", "embedding", "pairs", "top"),
    "graph": (),
    "future_link": ("events", "pairs", "top", "new_only"),
    "temporal_node": ("events", "series", "edges"),
}


class PredictSettings(Settings):
    run_dir: str | int | None
    series: str | None
    known: str | list[str] | None
    past: str | list[str] | None
    nodes: str | None
    edges: str | None
    events: str | None
    pairs: str | None
    out: str | None
    plot: str | None
    embedding: bool
    top: PositiveInt | None
    new_only: bool
    trust_code: bool
    dataset: dict[str, Any]


def write_predictions(config: dict[str, Any]) -> None:
    settings: PredictSettings = parse(PredictSettings, config, "")
    if settings.run_dir is None:
        raise SettingError("predict needs run_dir=<a finished run>, and for a forecast series=<the latest readings>.")
    trained = load(str(settings.run_dir), trust_code=settings.trust_code)
    task = trained._model.settings.name
    for option in {option for options in OPTIONS.values() for option in options} - set(OPTIONS[task]):
        if config[option]:
            usable = f" It takes {', '.join(OPTIONS[task])}." * bool(OPTIONS[task])
            raise SettingError(
                f"{settings.run_dir} was trained for task={task}, which has no use for {option}=.{usable}"
            )
    out = settings.out or ("forecast.csv" if task == "forecast" else "predictions.csv")
    keep_inputs(out, [config[option] for option in FILES])

    if sum(map(bool, (settings.embedding, settings.pairs, settings.top or settings.new_only))) > 1:
        raise SettingError("embedding=true, pairs= and top= with new_only= ask for different tables. Choose one.")
    work = {"forecast": _forecast, "future_link": _next_links, "temporal_node": _next_labels}
    table, what = work[task](trained, settings) if task in work else _of_graph(trained, settings, out)
    write_table(table, out)
    print(f"Wrote {out}: {what}.")


def keep_inputs(out: str, inputs: list[object]) -> None:
    names = [name for given in inputs for name in (given if isinstance(given, list) else [given])]
    if Path(out).expanduser().resolve() in [Path(x).expanduser().resolve() for x in names if isinstance(x, str)]:
        raise SettingError(f"out={out} would overwrite an input. Choose another file.")


def _forecast(trained: Any, settings: PredictSettings) -> tuple[pd.DataFrame, str]:
    if settings.series is None:
        raise SettingError("predict needs series=<the latest readings>.")
    model, series, forecast = trained._forecast(
        settings.series, settings.edges, settings.known, settings.past, _reading(settings)
    )
    facts = model.facts
    times = future_times(series.times[-1], facts.clock.period, facts.horizon)
    if settings.plot is not None:
        plot_ahead(series, times, forecast[:, :, 0], Path(settings.plot).expanduser())
    return forecast_table(model, series, forecast), f"{len(facts.nodes)} nodes, from {times[0]} to {times[-1]}"


def _asked(settings: PredictSettings) -> dict[str, Any]:
    return {key: value for key in ("pairs", "top", "new_only") if (value := getattr(settings, key))}


def _reading(settings: PredictSettings) -> dict[str, Any]:
    return {key: value for key, value in settings.dataset.items() if value is not None}


def _next_links(trained: Any, settings: PredictSettings) -> tuple[pd.DataFrame, str]:
    if settings.events is None:
        raise SettingError("predict needs events=<the log so far>.")
    stream = trained._after(settings.events, _reading(settings))
    table = stream.predict(**_asked(settings))
    return table, f"{len(table):,} rows, for the period from {stream.next_period}"


def _next_labels(trained: Any, settings: PredictSettings) -> tuple[pd.DataFrame, str]:
    needed, other = ("events", "series") if trained._model.facts.events else ("series", "events")
    if getattr(settings, needed) is None or getattr(settings, other) is not None:
        raise SettingError(f"This model reads {needed}=<file>, and no {other}=.")
    table = trained.predict(getattr(settings, needed), settings.edges, **_reading(settings))
    return table, f"{len(table):,} nodes"


def _of_graph(trained: Any, settings: PredictSettings, out: str) -> tuple[pd.DataFrame, str]:
    graph, edges = (settings.nodes, settings.edges) if settings.nodes else _training_data(settings, out)
    if isinstance(graph, LabelledGraphs):
        table = trained.predict(graph.graphs)
    else:
        table = (trained.embed if settings.embedding else trained.predict)(
            graph, edges, **_asked(settings), **_reading(settings)
        )
    return table, f"{len(table):,} rows"


def _training_data(settings: PredictSettings, out: str) -> tuple[Any, str | None]:
    """A user's tables are read as they are now, with the scaling of training."""
    folder = RunFolder(Path(str(settings.run_dir)).expanduser())
    config: dict[str, Any] = folder.read_config() if folder.config.is_file() else {"dataset": {"name": "pyg"}}
    dataset = config["dataset"]
    if dataset["name"] == "graph_csv" and dataset["nodes"]:
        keep_inputs(out, [dataset["nodes"], dataset["edges"]])
        return dataset["nodes"], settings.edges or dataset["edges"]
    if dataset["name"] in ("pyg", "graph_csv"):
        raise SettingError(
            f"{folder.path} does not say where its data are. Give nodes=<file> and edges=<file>, or use "
            "graphmamba.load(...).predict from Python."
        )
    if settings.edges:
        raise SettingError("edges= goes with nodes=.")
    return load_data(dataset, config["task"]["name"], config["seed"]), None
