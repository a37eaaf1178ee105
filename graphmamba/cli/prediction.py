"""The work of the ``predict`` command."""

from pathlib import Path
from typing import Any

from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.outputs import check_outputs
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.inputs import TABLES, named_files, training_files
from graphmamba.runs.saved import load
from graphmamba.tasks.serving.predictor import Request
from graphmamba.validation import parse
from graphmamba.zero_shot.predictor import FILL_OPTIONS, FORECAST_OPTIONS, pretrained

# The options for reading that suit only some tables.
READ_WITH = {
    **dict.fromkeys(("step", "step_rule", "absent_rows", "node_rows", "missing_values"), ("series",)),
    **dict.fromkeys(("time_column", "timezone"), ("series", "events")),
    "smiles_column": ("molecules",),
}
READ_BY_DEFAULT = {"graph_csv": "nodes", "smiles": "molecules"}  # the table of training, for each data set
FOR_EVERY_TASK = ("run_dir", "out", "trust_code", "device", "dataset")


def write_predictions(config: dict[str, Any]) -> None:
    request: Request = parse(Request, config, "")
    if request.run_dir is None:
        return _with_pretrained(config, request)
    folder = RunFolder(Path(str(request.run_dir)).expanduser())
    predictor = load(folder.path, trust_code=request.trust_code, device=request.device)
    if request.dataset["targets"] is not None:
        raise SettingError("dataset.targets is for the pretrained model. A trained one keeps those of its run.")
    for option, value in config.items():
        if value and option not in (*FOR_EVERY_TASK, *predictor.options):
            task, usable = predictor.model.settings.name, f" It takes {', '.join(predictor.options)}."
            raise SettingError(
                f"{request.run_dir} was trained for task={task}, which has no use for {option}=."
                + usable * bool(predictor.options)
            )
    if sum(map(bool, (request.embedding, request.pairs, request.top or request.new_only))) > 1:
        raise SettingError("embedding=true, pairs= and top= with new_only= ask for different tables. Choose one.")

    training, out = folder.read_config() if folder.config.is_file() else None, request.out or predictor.default_out
    tables = {key: value for key, value in config.items() if key in TABLES}
    check_outputs(request.outputs(out, predictor.options), [*named_files(tables), *training_files(folder.path)])
    reading = {key: value for key, value in request.dataset.items() if value is not None}
    _refuse_unread(reading, request, training)
    table, what = predictor.answer(request.model_copy(update={"training": training, "dataset": reading}))
    write_table(table, out)
    print(f"Wrote {out}: {what}.")


def _with_pretrained(config: dict[str, Any], request: Request) -> None:
    if request.series is None:
        raise SettingError("predict needs series=<the readings> for the pretrained model, or run_dir=<a finished run>.")
    job, usable = ("fill", FILL_OPTIONS) if request.fill else ("forecast", FORECAST_OPTIONS)
    for option, value in config.items():
        if value and option not in (*FOR_EVERY_TASK, *usable):
            raise SettingError(
                f"A {job} by the pretrained model has no use for {option}=. It takes {', '.join(usable)}. For a "
                "trained model, add run_dir=<its run>."
            )
    out = request.out or ("filled.csv" if request.fill else "forecast.csv")
    check_outputs(request.outputs(out, usable), named_files({key: x for key, x in config.items() if key in TABLES}))
    table, what = pretrained(device=request.device).answer(request)
    write_table(table, out)
    print(f"Wrote {out}: {what}.")


def _refuse_unread(reading: dict[str, Any], request: Request, training: dict[str, Any] | None) -> None:
    tables = {key for key in TABLES if getattr(request, key, None)}
    if training is not None and (name := training["dataset"].get("name")) in READ_BY_DEFAULT:
        tables.add(READ_BY_DEFAULT[name])
    for key in reading:
        if tables.isdisjoint(suited := READ_WITH.get(key, TABLES)):
            table = " or ".join(f"{name}=" for name in suited) if key in READ_WITH else "a table"
            raise SettingError(f"dataset.{key} says how to read {table}, and none is given. Leave it out.")
