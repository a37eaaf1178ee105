"""A comparison's pictures."""

from graphmamba.drawing import drawing
from graphmamba.studies.reports.breakdowns import Errors
from graphmamba.studies.reports.comparison import Arm, Comparison, as_text, mean_over_seeds
from graphmamba.studies.reports.error_figures import error_figures
from graphmamba.studies.reports.names import sort_key
from graphmamba.studies.reports.plots import COLOURS, STYLE, Panels, Picture, dots_in_rows, lines_over_levels, wrapped

MAX_ARMS, MAX_PANELS = 20, 3


@drawing(STYLE)
def comparison_figures(errors: Errors) -> dict[str, Picture]:
    """By caption. Of many arms, those with the best validation scores are drawn."""
    comparison = errors.comparison
    arms = [arm for arm in comparison.arms if len(comparison.scores(arm))]
    sign = -comparison.direction
    best = set(sorted(arms, key=lambda arm: sign * arm.values(f"val.{comparison.metric}").mean())[:MAX_ARMS])
    ending = f" (the {MAX_ARMS} of {len(arms)} arms with the best validation scores)" * (len(arms) > MAX_ARMS)
    if not (arms := [arm for arm in arms if arm in best]):
        return {}
    pictures = {
        "Differences from the baseline, with 95 % intervals": _differences(comparison, arms),
        "Score by setting, mean ± deviation": _by_setting(comparison, arms),
        **error_figures(errors, arms),
        "Score against cost": _costs(comparison, arms),
        "Curves, averaged over seeds while all of them ran": _curves(comparison, arms),
    }
    return {caption + ending: picture for caption, picture in pictures.items() if picture is not None}


def _score_name(comparison: Comparison) -> str:
    way = {1: " (higher is better)", -1: " (lower is better)", 0: ""}[comparison.direction]
    return f"{comparison.part} {comparison.metric}{way}"


def _differences(comparison: Comparison, arms: list[Arm]) -> Picture | None:
    rows = [
        (f"{wrapped(arm.name, 70)}\n− {wrapped(arm.baseline.name, 70)}", found.mean, found.high - found.mean, colour)
        for arm, colour in zip(arms, COLOURS, strict=False)
        if arm.baseline and (found := comparison.difference(arm)) and found.pairs
    ]
    if not rows:
        return None
    panels = Panels({"difference": ""}, 0.8 + 0.36 * len(rows))
    axes = panels["difference"]
    axes.axvline(0, color="0.3", linewidth=1)
    dots_in_rows(axes, rows)
    axes.set_xlabel(f"difference in {_score_name(comparison)}")
    return panels.picture(bars=f"95 % confidence interval of the mean difference, paired over {comparison.samples}")


def _by_setting(comparison: Comparison, arms: list[Arm]) -> Picture | None:
    """A panel for each factor, with a line through the arms that differ in it alone."""

    def line_of(arm: Arm, key: str) -> str:
        return ", ".join(as_text(x) for other, x in arm.factors.items() if other != key)

    keys = [key for key in arms[0].factors if len({line_of(arm, key) for arm in arms}) < len(arms)][:MAX_PANELS]
    if not keys:
        return None
    panels = Panels(dict.fromkeys(keys, ""), 2.9)
    for key in keys:
        axes, levels = panels[key], sorted((arm.factors[key] for arm in arms), key=sort_key)
        scores = {arm: comparison.scores(arm) for arm in arms}
        points = [(line_of(arm, key), arm.factors[key], x.mean(), x.std()) for arm, x in scores.items()]
        colours = dict(zip(dict.fromkeys(name for name, *_ in points), COLOURS, strict=False))
        form = "o-" if all(isinstance(level, int | float) for level in levels) else "o"
        lines, ticks = lines_over_levels(axes, levels, points, colours, form), set(map(as_text, levels))
        if max(map(len, ticks)) * len(ticks) * len(keys) > 60:
            for label in axes.get_xticklabels():
                label.set(rotation=30, ha="right", rotation_mode="anchor")
        axes.set(xlabel=key, ylabel=_score_name(comparison))
        if len(lines) > 1:
            others = ", ".join(other for other in arms[0].factors if other != key)
            names = [wrapped(name, 24) for name in colours]
            axes.legend(lines.values(), names, title=wrapped(others, 24), loc="upper left", bbox_to_anchor=(1, 1))
    return panels.picture(bars=f"± one standard deviation over {comparison.samples}")


def _costs(comparison: Comparison, arms: list[Arm]) -> Picture:
    panels = Panels({"seconds": "", "parameters": ""}, 2.9)
    for cost, axes in panels.items():
        for arm, colour in zip(arms, COLOURS, strict=False):
            scores = comparison.scores(arm)
            axes.errorbar(arm.values(cost).mean(), scores.mean(), scores.std(), fmt="o", color=colour)
        axes.set(xlabel=cost, ylabel=_score_name(comparison))
        axes.set_xlim(-0.03 * axes.get_xlim()[1], 1.05 * axes.get_xlim()[1])
        axes.locator_params("x", nbins=5)
    legend = zip((arm.name for arm in arms), COLOURS, strict=False)
    return panels.picture(legend, f"± one standard deviation over {comparison.samples}")


def _curves(comparison: Comparison, arms: list[Arm]) -> Picture | None:
    logged = {column for arm in arms for curves in arm.curves for column in curves}
    if not logged:
        return None
    score = next(x for x in (f"val/{comparison.metric}", "val/mae", "val/loss", "lr") if x in logged)
    panels = Panels({"train/loss": "", score: ""}, 2.9)
    for column, axes in panels.items():
        for arm, colour in zip(arms, COLOURS, strict=False):
            if seeds := [curves[column] for curves in arm.curves if column in curves]:
                mean = mean_over_seeds(seeds)
                axes.plot(mean, color=colour, marker="." * (len(mean) < 20), linewidth=1.2)
        axes.set(xlabel="epoch", ylabel=column.replace("/", " "))
        axes.locator_params("x", integer=True)
    return panels.picture(zip((arm.name for arm in arms), COLOURS, strict=False))
