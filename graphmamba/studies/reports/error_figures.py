"""Pictures of a comparison's errors by step of the horizon and by node."""

from typing import Any

import numpy as np

from graphmamba.studies.reports.breakdowns import SHOWN_NODES, SHOWN_STEPS, Errors
from graphmamba.studies.reports.comparison import Arm, as_text
from graphmamba.studies.reports.plots import COLOURS, Panels, Picture
from graphmamba.studies.reports.rules import Rule

RULE_STYLES = (("0.1", "--", "x"), ("0.55", ":", "+"))  # of the best rules: colour, line and marker
LONGEST_NAME = 24  # letters
Styles = dict[Any, tuple[Any, str, str]]


def error_figures(errors: Errors, arms: list[Arm]) -> dict[str, Picture]:
    """By caption: of these ``arms``, and of the best rules."""
    styles: Styles = {arm: (colour, "-", "o") for arm, colour in zip(arms, COLOURS, strict=False)}
    styles |= dict(zip((x for x in errors.by_node if isinstance(x, Rule)), RULE_STYLES, strict=False))
    pictures = {}
    if drawn := {x: style for x, style in styles.items() if x in errors.by_step}:
        pictures["Error by step of the horizon"] = _by_step(errors, drawn)
    if drawn := {x: style for x, style in styles.items() if x in errors.by_node}:
        pictures[f"Error {errors.of_nodes}"] = _by_node(errors, drawn)
    return pictures


def _by_step(errors: Errors, styles: Styles) -> Picture:
    panels = Panels({"steps": ""}, 2.9)
    axes, few = panels["steps"], len(errors.by_step) <= SHOWN_STEPS
    for source, (colour, line, marker) in styles.items():
        axes.plot(errors.by_step[source], color=colour, linestyle=line, marker=marker * few, linewidth=1.2)
    axes.set(xlabel="steps ahead", ylabel=errors.score)
    axes.locator_params("x", integer=True)
    return panels.picture(_legend(styles))


def _by_node(errors: Errors, styles: Styles) -> Picture:
    """Beside the worst nodes, the differences at all: whether a gain is everywhere, or comes from a few."""
    worst, table = errors.worst, errors.by_node
    paired = [arm for arm in styles if isinstance(arm, Arm) and arm.baseline in table]
    panels = Panels({"worst": ""} | ({"all": ""} if paired else {}), max(0.8 + 0.17 * len(worst), 2.6))
    axes = panels["worst"]
    for source, (colour, _, marker) in styles.items():
        axes.plot(worst[source].to_numpy(), range(len(worst)), marker, color=colour)
    names = (name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…" for name in worst.index)
    axes.set_yticks(range(len(worst)), list(map(as_text, names)))
    axes.set(xlabel=errors.score, ylim=(len(worst) - 0.5, -0.5))
    if paired:
        axes = panels["all"]
        for arm in paired:
            differences = np.sort((table[arm] - table[arm.baseline]).dropna())
            marker = "o" * (len(differences) <= 3 * SHOWN_NODES)
            axes.plot(1 + np.arange(len(differences)), differences, marker=marker, color=styles[arm][0])
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.set(xlabel="all nodes, sorted for each arm", ylabel=f"{errors.score} less the baseline's")
        axes.locator_params("x", integer=True)
    return panels.picture(_legend(styles))


def _legend(styles: Styles) -> list[tuple[Any, ...]]:
    return [(source.name, colour, marker) for source, (colour, _, marker) in styles.items()]
