"""What the summary of a forecasting run says below its scores."""

from collections.abc import Mapping
from typing import Any


def remarks(metrics: Mapping[str, Any], monitor: str, model: str) -> list[str]:
    """From its ``metrics.json``, the score that picks its epoch, and its model's name."""
    lines = []
    if seasons := metrics.get("seasons"):
        read = " and ".join(f"{season['cycles']} cycles of {season['steps']} steps" for season in seasons)
        lines.append(f"The model reads {read}: {metrics['history']:,} steps of history.")
    if rule := metrics.get("seasonal_rule"):
        lines.append(f"seasonal_rule is the best simple rule on validation: {rule}.")
    if count := metrics.get("intermittent"):
        lines.append(f"{count:,} series are often zero, so their forecast is the mean. Judge it by rmse, not mae.")
    lines += [
        f"Served: {blend['share']:.0%} {blend['rule']} and {1 - blend['share']:.0%} the model, which "
        "is better on validation than the model alone."
        for blend in metrics.get("blend", ())
    ]
    own, references = metrics["val"][monitor], metrics["references"]["val"]
    better = [name for name, scores in references.items() if scores[monitor] < own * (1 - 1e-6)]
    if better and model not in references:
        scores = ", ".join(f"{name} ({references[name][monitor]:#.4g})" for name in better)
        lines.append(f"Warning: this run's validation {monitor} of {own:#.4g} loses to {scores}.")
    return lines
