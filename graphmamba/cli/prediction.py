"""The work of the ``predict`` command."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

from data_pipelines.tables.writing import write_table
from graphmamba.errors import SettingError
from graphmamba.files import is_same_file, keep_inputs
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.saved import DESCRIPTION, WEIGHTS, load
from graphmamba.tasks.predictor import Request
from graphmamba.validation import parse

FILES = ("series", "nodes", "edges", "events", "pairs", "known", "past", "labels")
OUTPUTS = ("out", "plot", "explain", "suspects")
FOR_EVERY_TASK = ("run_dir", "out", "trust_code", "device", "dataset")


def write_predictions(config: dict[str, Any]) -> None:
    request: Request = parse(Request, config, "")
    if request.run_dir is None:
        raise SettingError("predict needs run_dir=<a finished run>, and for a forecast series=<the latest readings>.")
    folder = RunFolder(Path(str(request.run_dir)).expanduser())
    predictor = load(folder.path, trust_code=request.trust_code, device=request.device)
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
    tables = [files.get(key) for files in (config, training["dataset"] if training else {}) for key in FILES]
    saved = [place / name for place in (folder.path, folder.model) for name in (WEIGHTS, DESCRIPTION)]
    _check_outputs(config | {"out": out}, request.beside_explain.values(), [*tables, *saved, *folder.files])
    reading = {key: value for key, value in request.dataset.items() if value is not None}
    table, what = predictor.answer(request.model_copy(update={"training": training, "dataset": reading}))
    write_table(table, out)
    print(f"Wrote {out}: {what}.")


def _check_outputs(config: dict[str, Any], beside_explain: Iterable[str], inputs: list[object]) -> None:
    """No output may take the place of an input, or of another output."""
    outputs = [(option, config[option]) for option in OUTPUTS if config.get(option)]
    outputs += [("explain", name) for name in beside_explain]
    for option, name in outputs:
        keep_inputs(name, inputs, option)
    for (first, name), (second, other) in combinations(outputs, 2):
        if is_same_file(Path(name).expanduser(), Path(other).expanduser()):
            raise SettingError(f"{first}= and {second}= both name {name}. Give each a file of its own.")
