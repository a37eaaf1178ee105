"""Sorts runs into arms and protocols, and chooses the score that they are compared by."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from graphmamba.errors import SettingError, unknown_choice
from graphmamba.studies.reports.comparison import Arm, Comparison, as_text, differing
from graphmamba.studies.reports.names import first_few, name_arms
from graphmamba.studies.reports.records import Record
from graphmamba.tasks.metrics import selecting_metric

SPLIT = "dataset.split"


def compare(records: list[Record], metric: str | None, part: str | None) -> list[Comparison]:
    """One comparison for each protocol. Folders that cannot be read belong to none."""
    readable = [record for record in records if record.settings]
    # A run that stopped before it read its data goes with runs that name the same data.
    loaded = {_naming_data(record): (record.protocol, record.data) for record in readable if record.protocol}
    groups: dict[tuple[Any, ...], dict[Any, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in readable:
        protocol, data = record.protocol, record.data
        if protocol is None:
            protocol, data = loaded.get(_naming_data(record), (None, None))
        place = record.settings["dataset.name"], record.settings["task.name"], protocol or ""
        groups[place][json.dumps(record.settings, sort_keys=True), data].append(record)

    comparisons = []
    namesakes = Counter(place[0] for place in groups)
    for (dataset, task, protocol), members in sorted(groups.items()):
        warnings: list[str] = []
        arms = [Arm(_one_per_seed(runs, warnings)) for runs in members.values()]
        name_arms(arms, warnings)
        title = as_text(dataset)
        if namesakes[dataset] > 1:
            rules = (
                f"{key}={as_text(value)}"
                for key in ("series", "horizon", "split")
                if (value := arms[0].settings.get(f"dataset.{key}")) is not None
            )
            title += f" ({', '.join([task, *rules, f'targets {protocol[:6]}' if protocol else 'never loaded'])})"
        comparisons.append(new := compare_arms(title, arms, metric, part, warnings))
        if not new.direction and any(arm.finished for arm in arms):
            new.warnings.append(f"The runs do not say whether more or less of {as_text(new.metric)} is better.")

    if metric is not None and all(comparison.metric != metric for comparison in comparisons):
        known = {key[4:] for record in records for key in record.metrics or () if key.startswith("val.")}
        raise unknown_choice("metric", metric, known)
    return comparisons


def compare_arms(
    title: str, arms: list[Arm], metric: str | None = None, part: str | None = None, warnings: Iterable[str] = ()
) -> Comparison:
    return Comparison(title, arms, _metric(arms, metric), _part(arms, part), [*warnings, *_preset_warnings(arms)])


def pooled_over_splits(records: list[Record]) -> list[Record]:
    """Gives one protocol to the runs on a data set, if each of its arms ran on several numbered splits.

    They stay apart if two runs of one split read different data, since differences are paired by split.
    """
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if isinstance(record.settings.get(SPLIT), int):
            groups[_naming_data(record, but=SPLIT)].append(record)
    pooled = {}
    for runs in groups.values():
        splits = defaultdict(set)
        for run in runs:
            splits[json.dumps(run.settings | {SPLIT: None}, sort_keys=True)].add(run.settings[SPLIT])
        read = {(run.settings[SPLIT], run.protocol, run.data) for run in runs if run.protocol}
        if min(map(len, splits.values())) > 1 and 0 < len(read) == len({split for split, *_ in read}):
            _, protocol, data = min(read)
            for run in runs:
                settings, split = run.settings | {SPLIT: "several"}, run.settings[SPLIT]
                pooled[run] = replace(run, settings=settings, protocol=protocol, data=data, split=split)
    return [pooled.get(record, record) for record in records]


def _naming_data(record: Record, but: str = "") -> str:
    names = (key for key in record.settings if key.startswith(("dataset.", "task.name")) and key != but)
    return json.dumps({key: record.settings[key] for key in names})


def _one_per_seed(records: list[Record], warnings: list[str]) -> list[Record]:
    """A repeat of a run is no second sample, so it would narrow an interval for nothing."""
    kept: dict[tuple[int | None, int | None], Record] = {}
    for record in sorted(records, key=lambda record: (record.split, record.seed, record.metrics is None)):
        first = kept.setdefault((record.split, record.seed), record)
        if first is not record and record.metrics is not None:
            warnings.append(
                f"{as_text(record.folder)} repeats {as_text(first.folder)}, seed included, and is left out."
            )
    return list(kept.values())


def _listed(arms: Iterable[Arm]) -> str:
    return first_few([arm.label for arm in arms], "; ")


def _preset_warnings(arms: list[Arm]) -> list[str]:
    """A preset is tuned for one model, and favours it over any other that runs on it, or on none."""
    users: dict[str | None, list[Arm]] = defaultdict(list)
    for arm in arms:
        users[arm.records[0].preset].append(arm)
    untuned, warnings = users.pop(None, []), []
    for preset, members in users.items():
        name = as_text(preset)
        if strangers := [arm for arm in members if not name.endswith(f"_{arm.settings['model.name']}")]:
            warnings.append(f"{_listed(strangers)} ran on another model's preset, {name}. Use preset=none.")
        elif any(key.startswith("model.") for key in differing(members)):
            warnings.append(
                f"These arms ran on one preset, {name}, which was tuned for one of them at most: {_listed(members)}. "
                "For a fair ablation, use preset=none."
            )
    if users and untuned:
        warnings.append(f"These arms ran on no preset, beside others that were tuned: {_listed(untuned)}.")
    return warnings


def _metric(arms: list[Arm], wanted: str | None) -> str:
    """``wanted`` where the arms have it, and otherwise the score by which most of them picked their epoch."""
    if wanted is not None and any(len(arm.values(f"val.{wanted}")) for arm in arms):
        return wanted

    def selecting(arm: Arm) -> str:
        task = {key.removeprefix("task."): x for key, x in arm.settings.items() if key.startswith("task.")}
        return selecting_metric(task, next((record.metrics for record in arm.finished), None))

    if (commonest := Counter(map(selecting, arms)).most_common(1)[0][0]) != "loss":
        return commonest
    instead = "mae", "macro_f1", "accuracy", "average_precision"
    return next((x for x in instead if any(len(arm.values(f"val.{x}")) for arm in arms)), "accuracy")


def _part(arms: list[Arm], wanted: str | None) -> str:
    untested = [arm for arm in arms if not arm.settings["test"]]
    if wanted == "test" and untested:
        raise SettingError(f"part=test, but these arms ran with test=false: {_listed(untested)}. Use part=val.")
    return wanted or ("val" if untested else "test")
