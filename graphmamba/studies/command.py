"""The work of the ``study`` command."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from data_pipelines.tables.writing import write_table
from graphmamba.drawing import drawing
from graphmamba.errors import RunError, SettingError, unknown_choice
from graphmamba.files import replacing
from graphmamba.runs.config import plain
from graphmamba.runs.tracking import LoggerSettings
from graphmamba.studies.graph_check import checked_settings
from graphmamba.studies.grid import run_grid
from graphmamba.studies.measures import MEASURES
from graphmamba.studies.plan import Seeds, Study
from graphmamba.studies.reports.comparison import as_text
from graphmamba.studies.reports.plots import STYLE
from graphmamba.studies.reports.report import MEASURE_FILES, VERDICT_FILES, check_out, write_report
from graphmamba.studies.results import Results
from graphmamba.validation import Settings, parse


class StudySettings(Settings):
    study: dict[str, Any]
    size: str
    cases: list[str] | str | None
    seeds: Seeds | None
    settings: str | None
    jobs: int
    runs: str | int | None
    out: str | int | None
    logger: LoggerSettings


def run_study(config: dict[str, Any]) -> None:
    settings: StudySettings = parse(StudySettings, config, "")
    if settings.jobs == 0:
        raise SettingError("jobs=0 is not valid: give a number of processes, or -1 for one per core.")
    study = sized(settings)
    name = study.name if settings.size == "full" else f"{study.name}-{settings.size}"
    folder = Path("runs", name) if settings.runs is None else Path(str(settings.runs)).expanduser()
    out = folder / "report" if settings.out is None else Path(str(settings.out)).expanduser()
    check_out(out)
    if study.measure == "graph":
        study = checked_settings(study, settings.settings or "")

    outcome = run_grid(study, settings.settings or "", folder, settings.jobs, settings.logger.model_dump())
    results = Results(study, outcome)
    comparisons = list(results.comparisons.values())
    with drawing(STYLE):
        finding = MEASURES[study.measure](results)
    write_report(as_text(folder.name), comparisons, results.records, out, settings.logger, finding.sections)
    table, figure = VERDICT_FILES if study.contrasts else MEASURE_FILES
    write_table(finding.table, out / table)
    with replacing(out / figure) as draft:
        draft.write_bytes(finding.picture.png)
    if failed := sum(record.metrics is None for record in results.records):
        raise RunError(f"{failed} of the study's runs failed; the report lists them. Run it again to retry those.")


def sized(settings: StudySettings) -> Study:
    """The study at the size that was asked for, with the command line's cases and seeds."""
    described = dict(settings.study)
    sizes = {"full": {}} | parse(dict[str, dict[str, Any]], described.pop("sizes", {}), "study.sizes")
    if settings.size not in sizes:
        raise unknown_choice("size", settings.size, sizes)
    study: Study = parse(Study, plain(OmegaConf.merge(described, sizes[settings.size])), "study")  # type: ignore[arg-type]
    changes: dict[str, Any] = {}
    if settings.cases is not None:
        changes["run"] = [settings.cases] if isinstance(settings.cases, str) else settings.cases
    if settings.seeds is not None:
        changes["cases"] = {name: x.model_copy(update={"seeds": settings.seeds}) for name, x in study.cases.items()}
    study = study.model_copy(update=changes)
    study.check_names()
    return study
