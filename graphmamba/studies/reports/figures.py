"""A comparison's pictures."""

import io
import textwrap
from collections import defaultdict
from typing import Any, NamedTuple, Self

import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphmamba.drawing import drawing
from graphmamba.studies.reports.comparison import Arm, Comparison, shown
from graphmamba.studies.reports.grouping import in_order

MAX_ARMS, MAX_PANELS = 20, 3
COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3
}


class Picture(NamedTuple):
    png: bytes
    pdf: bytes

    @classmethod
    def of(cls, figure: Figure) -> Self:
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=110)
        figure.set_layout_engine("none")  # the layout is the slow part, and is done
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return cls(png.getvalue(), pdf.getvalue())


def say_what_bars_are(figure: Figure, meaning: str) -> None:
    """Within the picture, because a paper takes it without the report's caption."""
    figure.suptitle(f"Error bars: {meaning}", x=0.01, ha="left", fontsize=8, color="0.3")


def wrapped(text: str, width: int = 48) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def comparison_figures(comparison: Comparison) -> dict[str, Picture]:
    """By caption. Of many arms, those with the best validation scores are drawn."""
    arms = [arm for arm in comparison.arms if len(comparison.scores(arm))]
    sign = -comparison.direction
    best = set(sorted(arms, key=lambda arm: sign * arm.values(f"val.{comparison.metric}").mean())[:MAX_ARMS])
    ending = f" (the {MAX_ARMS} of {len(arms)} arms with the best validation scores)" * (len(arms) > MAX_ARMS)
    arms = [arm for arm in arms if arm in best]
    drawers = {
        "Differences from the baseline, with 95 % intervals": _differences,
        "Score by setting, mean ± deviation": _by_setting,
        "Score against cost": _costs,
        "Curves, averaged over seeds while all of them ran": _curves,
    }
    with drawing(STYLE):
        figures = {caption + ending: draw(comparison, arms) for caption, draw in drawers.items() if arms}
        return {caption: Picture.of(figure) for caption, figure in figures.items() if figure is not None}


def _score_name(comparison: Comparison) -> str:
    way = {1: " (higher is better)", -1: " (lower is better)", 0: ""}[comparison.direction]
    return f"{comparison.part} {comparison.metric}{way}"


def _with_legend(arms: list[Arm]) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, max(3.2, 0.4 + 0.2 * sum(wrapped(x.name).count("\n") + 1 for x in arms))))
    figure.set_layout_engine("constrained")
    panels = list(figure.subplots(1, 2))
    handles = [panels[0].plot([], [], "o-", color=colour)[0] for colour in COLOURS[: len(arms)]]
    figure.legend(handles, [wrapped(arm.name) for arm in arms], loc="outside right upper")
    return figure, panels


def _differences(comparison: Comparison, arms: list[Arm]) -> Figure | None:
    rows = [(arm, difference) for arm in arms if (difference := comparison.difference(arm)) and difference.pairs]
    if not rows:
        return None
    figure = Figure(figsize=(10, 1.1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="0.3", linewidth=1)
    for place, (arm, difference) in enumerate(rows):
        colour = COLOURS[arms.index(arm)]
        axes.errorbar(difference.mean, place, xerr=difference.high - difference.mean, fmt="o", color=colour, capsize=3)
    labels = [f"{wrapped(arm.name, 70)}\n− {wrapped(arm.baseline.name, 70)}" for arm, _ in rows if arm.baseline]
    axes.set_yticks(range(len(rows)), labels)
    axes.set(xlabel=f"difference in {_score_name(comparison)}", ylim=(len(rows) - 0.5, -0.5))
    say_what_bars_are(figure, f"95 % confidence interval of the mean difference, paired over {comparison.samples}")
    return figure


def _by_setting(comparison: Comparison, arms: list[Arm]) -> Figure | None:
    """A panel for each factor, with a line through the arms that differ in it alone."""
    panels: dict[str, dict[str, list[Arm]]] = {}
    for key in arms[0].factors:
        lines = defaultdict(list)
        for arm in arms:
            lines[", ".join(shown(x) for other, x in arm.factors.items() if other != key)].append(arm)
        if len(lines) < len(arms) and len(panels) < MAX_PANELS:
            panels[key] = lines
    if not panels:
        return None
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, (key, rows) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        ticks = [value[2] for value in sorted({in_order(arm.factors[key]) for arm in arms})]
        joined = "o-" if all(isinstance(arm.factors[key], int | float) for arm in arms) else "o"
        handles = []
        for index, members in enumerate(rows.values()):
            members.sort(key=lambda arm: in_order(arm.factors[key]))
            shift = 0.3 * ((index + 0.5) / len(rows) - 0.5)
            places = [ticks.index(shown(arm.factors[key])) + shift for arm in members]
            means, spreads = zip(*(comparison.scores(arm).agg(["mean", "std"]) for arm in members), strict=True)
            handles.append(axes.errorbar(places, means, spreads, fmt=joined, color=COLOURS[index], capsize=3))
        axes.set_xticks(range(len(ticks)), [wrapped(tick, 18) for tick in ticks])
        if max(map(len, ticks)) * len(ticks) * len(panels) > 60:
            setp(axes.get_xticklabels(), rotation=30, ha="right", rotation_mode="anchor")
        axes.set(xlabel=key, ylabel=_score_name(comparison), xlim=(-0.5, len(ticks) - 0.5))
        if len(rows) > 1:
            others = ", ".join(other for other in arms[0].factors if other != key)
            names = [wrapped(name, 24) for name in rows]
            axes.legend(handles, names, title=wrapped(others, 24), loc="upper left", bbox_to_anchor=(1, 1))
    say_what_bars_are(figure, f"± one standard deviation over {comparison.samples}")
    return figure


def _costs(comparison: Comparison, arms: list[Arm]) -> Figure:
    figure, panels = _with_legend(arms)
    for axes, cost in zip(panels, ("seconds", "parameters"), strict=True):
        for arm, colour in zip(arms, COLOURS, strict=False):
            scores = comparison.scores(arm)
            axes.errorbar(arm.values(cost).mean(), scores.mean(), scores.std(), fmt="o", color=colour, capsize=3)
        axes.set(xlabel=cost, ylabel=_score_name(comparison))
        axes.set_xlim(-0.03 * axes.get_xlim()[1], 1.05 * axes.get_xlim()[1])
        axes.locator_params("x", nbins=5)
    say_what_bars_are(figure, f"± one standard deviation over {comparison.samples}")
    return figure


def _curves(comparison: Comparison, arms: list[Arm]) -> Figure | None:
    curves = {arm: [record.curves() for record in arm.finished] for arm in arms}
    logged = {column for tables in curves.values() for table in tables for column in table}
    if not logged:
        return None
    score = next(x for x in (f"val/{comparison.metric}", "val/mae", "val/loss", "lr") if x in logged)
    figure, panels = _with_legend(arms)
    for axes, column in zip(panels, ("train/loss", score), strict=True):
        for arm, colour in zip(arms, COLOURS, strict=False):
            if seeds := [table[column] for table in curves[arm] if column in table]:
                mean = pd.concat(seeds, axis=1, join="inner").mean(axis=1)
                axes.plot(mean.index, mean, color=colour, marker="." * (len(mean) < 20), linewidth=1.2)
        axes.set(xlabel="epoch", ylabel=column.replace("/", " "))
        axes.locator_params("x", integer=True)
    return figure
