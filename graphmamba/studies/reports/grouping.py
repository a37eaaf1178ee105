"""Sorts runs into arms and protocols, and names each by what tells it apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from graphmamba.errors import SettingError, unknown_choice
from graphmamba.studies.reports.comparison import Arm, Comparison, differing, shown, told_apart
from graphmamba.studies.reports.names import readable
from graphmamba.studies.reports.records import Record
from graphmamba.tasks.metrics import selecting_metric

MAX_FACTORS = 4
SPLIT = "dataset.split"
TELLING = ("model.name", "model.update", "model.history", "model.residual", "model.aggr", "model.num_layers")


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
        _name(arms, warnings)
        title = shown(dataset)
        if namesakes[dataset] > 1:
            rules = (
                f"{key}={shown(value)}"
                for key in ("series", "horizon", "split")
                if (value := arms[0].settings.get(f"dataset.{key}")) is not None
            )
            title += f" ({', '.join([task, *rules, f'targets {protocol[:6]}' if protocol else 'never loaded'])})"
        warnings += preset_warnings(arms)
        comparisons.append(Comparison(title, arms, choose_metric(arms, metric), choose_part(arms, part), warnings))
        if not comparisons[-1].direction and any(arm.finished for arm in arms):
            warnings.append(f"The runs do not say whether more or less of {shown(comparisons[-1].metric)} is better.")

    if metric is not None and all(comparison.metric != metric for comparison in comparisons):
        known = {key[4:] for record in records for key in record.metrics or () if key.startswith("val.")}
        raise unknown_choice("metric", metric, known)
    return comparisons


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
            warnings.append(f"{shown(record.folder)} repeats {shown(first.folder)}, seed included, and is left out.")
    return list(kept.values())


def _name(arms: list[Arm], warnings: list[str]) -> None:
    keys = sorted(differing(arms), key=lambda key: TELLING.index(key) if key in TELLING else len(TELLING))
    factors = keys if len(keys) <= MAX_FACTORS else _enough_to_tell(arms, keys)
    # An option that some models lack, and the others agree on, hides no difference.
    hidden = [
        key
        for key in keys
        if key not in factors
        and ("model.name" not in factors or len({repr(x.settings[key]) for x in arms if key in x.settings}) > 1)
    ]
    if hidden:
        warnings.append(f"Beside what their names show, the arms differ in {shown(_first_few(hidden, ', '))}.")
    for arm in arms:
        arm.factors = {key: arm.settings.get(key) for key in factors or ["model.name"]}
        # An option of one model alone says nothing of another.
        labels = (
            f"{key.removesuffix('.name')}={shown(value)}"
            for key, value in arm.factors.items()
            if value is not None or "model.name" not in factors
        )
        arm.label = " ".join(labels)
    for arm, name in zip(arms, readable([arm.factors for arm in arms]), strict=True):
        arm.name = name
    arms.sort(key=lambda arm: [in_order(value) for value in arm.factors.values()])


def in_order(value: Any) -> tuple[bool, float, str]:
    """Sorts numbers by size, before all else by its spelling."""
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else 0, shown(value)


def _enough_to_tell(arms: list[Arm], keys: list[str]) -> list[str]:
    chosen, most = keys[:1] if keys[0] in TELLING else [], told_apart(arms, keys)
    while told_apart(arms, chosen) < most:
        chosen.append(max(keys, key=lambda key: told_apart(arms, [*chosen, key])))
    return chosen


def _first_few(names: list[str], separator: str) -> str:
    return separator.join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _listed(arms: Iterable[Arm]) -> str:
    return _first_few([arm.label for arm in arms], "; ")


def preset_warnings(arms: list[Arm]) -> list[str]:
    """A preset is tuned for one model, and favours it over any other that runs on it, or on none."""
    users: dict[str | None, list[Arm]] = defaultdict(list)
    for arm in arms:
        users[arm.records[0].preset].append(arm)
    untuned, warnings = users.pop(None, []), []
    for preset, members in users.items():
        name = shown(preset)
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


def choose_metric(arms: list[Arm], wanted: str | None) -> str:
    """``wanted`` where the arms have it, and otherwise the score by which most of them picked their epoch."""
    if wanted is not None and any(len(arm.values(f"val.{wanted}")) for arm in arms):
        return wanted

    def selecting(arm: Arm) -> str:
        task = {key.removeprefix("task."): x for key, x in arm.settings.items() if key.startswith("task.")}
        return selecting_metric(task, next((record.metrics for record in arm.finished), None))

    if (commonest := Counter(map(selecting, arms)).most_common(1)[0][0]) != "loss":
        return commonest
    return next((x for x in ("mae", "macro_f1") if any(len(arm.values(f"val.{x}")) for arm in arms)), "accuracy")


def choose_part(arms: list[Arm], wanted: str | None) -> str:
    untested = [arm for arm in arms if not arm.settings["test"]]
    if wanted == "test" and untested:
        raise SettingError(f"part=test, but these arms ran with test=false: {_listed(untested)}. Use part=val.")
    return wanted or ("val" if untested else "test")
