"""The work of the ``study`` command."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from data_pipelines.tables.writing import write_table
from graphmamba.errors import RunError, SettingError, unknown_choice
from graphmamba.files import replacing
from graphmamba.runs.config import plain
from graphmamba.runs.tracking import LoggerSettings
from graphmamba.studies.grid import Outcome, run_grid
from graphmamba.studies.measures import MEASURES
from graphmamba.studies.plan import Cell, Seeds, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, shown
from graphmamba.studies.reports.grouping import choose_metric, choose_part, preset_warnings
from graphmamba.studies.reports.report import check_out, write_report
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

    result = run_grid(study, settings.settings or "", folder, settings.jobs, settings.logger.model_dump())
    arms = {cell: _arm(study, cell, result) for cell in result.records}
    comparisons = {case: _comparison(study, case, arms) for case in study.chosen}
    finding = MEASURES[study.measure](study, comparisons, arms)
    records = [*{record.folder: record for arm in arms.values() for record in arm.records}.values()]  # arms share runs
    records += [record for record in result.searched if record.metrics is None]
    write_report(shown(folder.name), list(comparisons.values()), records, out, settings.logger, finding.sections)
    table, figure = ("verdicts.csv", "gains.png") if study.measure == "gains" else ("table.csv", "figure.png")
    write_table(finding.table, out / table)
    with replacing(out / figure) as draft:
        draft.write_bytes(finding.picture.png)
    if failed := sum(record.metrics is None for record in records):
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


def _arm(study: Study, cell: Cell, result: Outcome) -> Arm:
    level_name = study.level_name_of(cell.case)
    factors: dict[str, Any] = {"arm": cell.arm} | ({} if cell.level is None else {level_name: cell.level})
    label = cell.arm if cell.level is None else f"{cell.arm}, {level_name} {cell.level}"
    return Arm(result.records[cell], shown(label), factors, chosen=result.chosen[cell])


def _comparison(study: Study, case: str, arms: dict[Cell, Arm]) -> Comparison:
    members = {cell: arm for cell, arm in arms.items() if cell.case == case}
    for cell, arm in members.items():
        arm.baseline = None if cell.arm == study.baseline else members.get(cell._replace(arm=study.baseline))
    listed = list(members.values())
    if len({record.protocol for arm in listed for record in arm.finished}) > 1:
        raise SettingError(f"The arms of {case} are scored on different targets, and cannot be compared.")
    metric, part = choose_metric(listed, None), choose_part(listed, None)
    return Comparison(shown(case), listed, metric, part, preset_warnings(listed))
