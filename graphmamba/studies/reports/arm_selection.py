"""Finds arms by a description, to make them the baseline or to rename them."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from graphmamba.errors import SettingError
from graphmamba.studies.reports.comparison import Arm, Comparison, as_text


def set_baselines(comparisons: list[Comparison], description: str | None) -> None:
    """``description`` is ``option=value``, several of them with commas between, or a value alone.

    Where several arms fit it, each other arm takes the one that it differs from in the fewest factors: in a
    sweep of update and depth, the baseline of its own depth. Without one, the first arm is the baseline.
    """
    found = False
    for comparison in comparisons:
        arms = comparison.arms
        if description is None:
            chosen = [arm for arm in arms if arm.finished][:1]
        elif not (chosen := list(filter(_fitting(description), arms))):
            comparison.warnings.append(f"No arm here fits baseline={as_text(description)}.")
        found |= bool(chosen)
        others = set(arms).difference(chosen) if chosen else set()
        for arm in (arm for arm in arms if arm in others):
            distances = [sum(x != other.factors[key] for key, x in arm.factors.items()) for other in chosen]
            if distances.count(min(distances)) == 1:
                arm.baseline = chosen[distances.index(min(distances))]
            else:
                comparison.warnings.append(f"Several baselines are equally near to {arm.label}. Name more settings.")
    if description is not None and not found:
        labels = dict.fromkeys(arm.label.replace(" ", ",") for comparison in comparisons for arm in comparison.arms)
        raise SettingError(f"No arm fits baseline={description}. The arms include: {'; '.join(list(labels)[:10])}.")


def set_names(comparisons: list[Comparison], entries: list[str]) -> None:
    """Each entry is ``<description>: <name>``, and must fit no more than one arm of a comparison."""
    for entry in entries:
        description, _, name = (part.strip() for part in entry.partition(":"))
        if not name:
            raise SettingError(f'names holds "{as_text(entry)}". Write each as in "model.update=none: No block".')
        fitting = [list(filter(_fitting(description), comparison.arms)) for comparison in comparisons]
        if (most := max(map(len, fitting))) != 1:
            raise SettingError(f'names holds "{as_text(entry)}", which fits {most} arms of a table and must fit one.')
        for arm in chain(*fitting):
            arm.name = as_text(name)


def _fitting(description: str) -> Callable[[Arm], bool]:
    conditions = [part.strip().rpartition("=") for part in description.split(",")]

    def fits(arm: Arm, key: str, text: str) -> bool:
        if not key:
            return any(_spells(text, value) for value in arm.factors.values())
        return _spells(text, arm.settings.get(key, arm.settings.get(f"{key}.name")))

    return lambda arm: all(fits(arm, key, text) for key, _, text in conditions)


def _spells(text: str, value: Any) -> bool:
    try:
        return text.lower() == as_text(value).lower() or float(text) == value
    except ValueError:
        return False
