"""The work of the ``compare`` command."""

from pathlib import Path
from typing import Any, Literal

from graphmamba.errors import RunError, SettingError
from graphmamba.runs.tracking import LoggerSettings
from graphmamba.studies.reports.arm_selection import set_baselines, set_names
from graphmamba.studies.reports.comparison import as_text
from graphmamba.studies.reports.grouping import compare, pooled_over_splits
from graphmamba.studies.reports.records import find_records
from graphmamba.studies.reports.report import check_out, write_report
from graphmamba.validation import Settings, parse


class CompareSettings(Settings):
    runs: str | int | list[str | int] | None
    out: str | int
    baseline: str | None
    names: list[str] | str | None = None
    metric: str | None
    part: Literal["val", "test"] | None
    logger: LoggerSettings


def compare_runs(config: dict[str, Any]) -> None:
    settings: CompareSettings = parse(CompareSettings, config, "")
    if settings.runs in (None, []):
        raise SettingError("compare needs runs=<a folder of runs>.")
    places = [str(place) for place in (settings.runs if isinstance(settings.runs, list) else [settings.runs])]
    out = Path(str(settings.out)).expanduser()
    check_out(out)
    records = pooled_over_splits(find_records(places))
    if not any(record.settings for record in records):
        raise RunError(f"No run can be read. {records[0].problem}")
    comparisons = compare(records, settings.metric, settings.part)
    set_baselines(comparisons, settings.baseline)
    set_names(comparisons, [settings.names] if isinstance(settings.names, str) else settings.names or [])
    title = ", ".join(as_text(Path(place).expanduser().resolve().name) for place in places)
    write_report(title, comparisons, records, out, settings.logger)
