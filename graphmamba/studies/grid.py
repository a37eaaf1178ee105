"""Runs a study's search and its seeds, side by side, skipping whatever has finished."""

import contextlib
import io
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from joblib import Parallel, delayed
from tqdm import tqdm

from graphmamba.errors import RunError
from graphmamba.runs.config import compose_training
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.identity import identity
from graphmamba.runs.jobs import jobs_at_once, run_job, share_of_cores
from graphmamba.runs.labels import Label, brief
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.records import Record, read_run
from graphmamba.tasks.metrics import direction, selecting_metric

Config = dict[str, Any]
SEARCH_SEED = 1000  # none of the seeds that are reported, so that the choice does not flatter one of them


class Outcome(NamedTuple):
    """Each cell's seeds, the candidate that won its search, and the runs of all searches."""

    seeds: dict[Cell, list[Record]]
    chosen: dict[Cell, str]
    searched: list[Record]


def run_grid(study: Study, common: str, folder: Path, jobs: int, logger: Config) -> Outcome:
    """``common`` holds settings for every run, which win over the study's."""
    trials = [(cell, candidate) for cell in study.cells() for candidate in study.candidates(cell)]
    composed = _each(compose_training, [(study.overrides(*trial, common),) for trial in trials], jobs, "settings")
    own = {"logger": logger, "plot": logger["name"] == "wandb"}  # the report shows no run's pictures, and wandb does
    configs = {trial: x | own for trial, x in zip(trials, composed, strict=True)}
    if study.match_parameters:
        configs = _matched(study, configs, jobs)
    jobs = jobs_at_once(jobs, [(x["trainer"]["accelerator"], x["model"].get("backend")) for x in configs.values()])

    labelled = partial(_label, study, common, folder.name)
    unsaved = {"logger": logger | {"save_model": False}} if logger["save_model"] else {}
    search = {
        trial: [config | unsaved | {"seed": SEARCH_SEED, "test": False, "plot": False}]
        for trial, config in configs.items()
        if len(study.candidates(trial[0])) > 1
    }
    searched = _run_all(search, folder / "search", jobs, labelled)

    def validation_score(cell: Cell, candidate: str) -> tuple[bool, float]:
        if (cell, candidate) not in searched or (metrics := searched[cell, candidate][0].metrics) is None:
            return False, 0
        metric = selecting_metric(configs[cell, candidate]["task"], metrics)
        return True, metrics[f"val.{metric}"] * direction(searched[cell, candidate][0].scores, metric)

    chosen = {cell: max(study.candidates(cell), key=lambda x: validation_score(cell, x)) for cell in study.cells()}
    final = {
        trial: [configs[trial] | {"seed": seed} for seed in range(study.cases[trial[0].case].seeds or study.seeds)]
        for trial in chosen.items()
    }
    records = {cell: runs for (cell, _), runs in _run_all(final, folder / "final", jobs, labelled).items()}
    return Outcome(records, chosen, [record for runs in searched.values() for record in runs])


def _label(study: Study, common: str, tag: str, cell: Cell, candidate: str, seed: int) -> Label:
    """By the study's own names, and in a search by the candidate."""
    is_search, several = seed == SEARCH_SEED, len(study.chosen) > 1
    differing = [cell.case] * several + [cell.arm + study.at_level(cell)]
    differing += brief(shlex.split(candidate)).values() if is_search else ()
    shared = [study.name] + [cell.case] * (not several) + ["search"] * is_search
    return Label.of(differing, [*shared, *brief(shlex.split(common)).values()], seed, tag)


def _each(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]], jobs: int, name: str) -> list[Any]:
    results = Parallel(jobs, batch_size=1, return_as="generator")(delayed(function)(*call) for call in calls)
    return list(tqdm(results, name, total=len(calls), mininterval=5, disable=not calls))


def _run_all(
    grid: dict[tuple[Cell, str], list[Config]], folder: Path, jobs: int, labelled: Callable[..., Label]
) -> dict[tuple[Cell, str], list[Record]]:
    due: dict[Path, tuple[Any, ...]] = {}
    checked = set()
    for (cell, candidate), configs in grid.items():
        for config in configs:
            path = folder / identity(config)
            # Starting a finished run only checks that its data have not changed. Once for each case is enough.
            if cell.case not in checked or config["overwrite"] or not RunFolder(path).metrics.exists():
                name = [*(str(x) for x in (*cell, candidate) if x not in (None, "")), f"seed={config['seed']}"]
                label = labelled(cell, candidate, config["seed"])
                # resume=true would go on with a run of former defaults, in a folder of another name.
                due[path] = config | {"resume": False}, str(folder), name, share_of_cores(jobs), label
            checked.add(cell.case)
    for path, error in zip(due, _each(_run_quietly, list(due.values()), jobs, folder.name), strict=True):
        if error is not None and not RunFolder(path).failure.exists():  # so the report would not show it
            raise error
    return {trial: [read_run(folder / identity(x)) for x in configs] for trial, configs in grid.items()}


def _run_quietly(*arguments: Any) -> RunError | None:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            run_job(*arguments)
    except RunError as error:
        return error
    return None


def _matched(study: Study, configs: dict[tuple[Cell, str], Config], jobs: int) -> dict[tuple[Cell, str], Config]:
    """Gives every arm of a case the size that the baseline has at the last level."""
    cells = [Cell(case, study.levels(case)[-1], study.baseline) for case in study.chosen]
    counts = _each(_count_parameters, [(configs[x, study.candidates(x)[0]],) for x in cells], jobs, "sizes")
    goals = dict(zip(study.chosen, counts, strict=True))
    return {trial: config | {"match_parameters": goals[trial[0].case]} for trial, config in configs.items()}


def _count_parameters(config: Config) -> int:
    from graphmamba.runs.building import build_task
    from graphmamba.runs.settings import RunSettings
    from graphmamba.validation import parse

    return build_task(parse(RunSettings, config, "")).parameter_count()
