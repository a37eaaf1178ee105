"""What a study of the graph checks before it trains anything."""

from pathlib import Path
from typing import Any

from graphmamba.errors import SettingError
from graphmamba.runs.config import compose_training
from graphmamba.runs.default_model import with_default_model
from graphmamba.runs.inputs import named_files
from graphmamba.studies.plan import Cell, Study
from graphmamba.tasks.sources.loading import USERS_TABLES

TRUE, NONE, SHUFFLED = "true_edges", "no_edges", "shuffled_edges"
ALONG_EDGES = ("hops", "flat", "paths", "walk")  # histories that follow the edges, whatever the aggregation is


def checked_settings(study: Study, common: str) -> Study:
    """The study with the model that ``train`` would choose. Each case is built once, so that a mistake is one error."""
    from graphmamba.runs.building import build_task
    from graphmamba.runs.settings import RunSettings
    from graphmamba.runs.typed_keys import refuse_unused
    from graphmamba.validation import parse

    contrasts = {(x.arm, x.against) for x in study.contrasts.values()}
    is_whole = {(TRUE, NONE), (TRUE, SHUFFLED)} <= contrasts and study.intervals == "seeds_and_data"
    if not is_whole or any(case.levels or case.only for case in study.chosen.values()):
        raise SettingError(
            "measure=graph needs the arms, contrasts and intervals of study=graph, and cases without levels."
        )
    cases = {}
    for name, case in study.chosen.items():
        typed = study.overrides(Cell(name, None, TRUE), common)
        overrides = with_default_model(typed)
        config = compose_training(overrides)
        if config["ablate_edges"]:
            raise SettingError("The study sets ablate_edges for each of its arms. Leave it out.")
        build_task(parse(RunSettings, config | {"ablate_edges": "remove"}, ""))
        if blind := _blind_to_edges(config):
            raise SettingError(f"{blind} reads no edges, so it cannot show whether they help. Leave it out.")
        refuse_unused(config, typed, {})
        default = overrides[: len(overrides) - len(typed)]
        title = name if case.settings or len(study.chosen) > 1 else _name_of(config["dataset"])
        cases[title] = case.model_copy(update={"settings": " ".join([*default, case.settings])})
    return study.model_copy(update={"cases": cases, "run": None})


def _name_of(dataset: dict[str, Any]) -> str:
    files = named_files(dataset)
    return Path(files[0]).name if files and dataset["name"] in USERS_TABLES else dataset["name"]


def _blind_to_edges(config: dict[str, Any]) -> str | None:
    """The setting that is known to keep the edges from the model. Others show in equal scores."""
    from graphmamba.tasks.unused_keys import UNREAD_TABLES

    task, model = config["task"]["name"], config["model"]
    blind = {"impute": ("interpolation", "seasonal"), "graph": ("lightgbm",)}.get(task, ())
    if model["name"] in blind or "edges" in UNREAD_TABLES.get(task, {}).get(model["name"], ()):
        return f"model={model['name']}"
    if task in ("forecast", "impute"):  # their features may come from the neighbours
        return None
    if model.get("aggr") == "none" and model.get("history") not in ALONG_EDGES:
        return "model.aggr=none"
    return "model=mlp" if model["name"] == "mlp" else None
