"""The scores that a task reports, and which way is better."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Metric(NamedTuple):
    """A score by its name. A name that goes on after an underscore, such as ``mae_step_3``, shares its direction.

    Attributes:
        name: Its key in what ``Task.scores`` returns.
        higher_is_better: None if neither direction is better, as for the coverage of an interval.
        printed: Whether a run's summary shows it. ``metrics.json`` holds all scores.
    """

    name: str
    higher_is_better: bool | None
    printed: bool = True


ACCURACY, AUROC, AVERAGE_PRECISION = (Metric(name, True) for name in ("accuracy", "auroc", "average_precision"))
CLASSIFICATION = ACCURACY, AUROC, AVERAGE_PRECISION, Metric("macro_f1", True), Metric("loss", False, printed=False)
REGRESSION = Metric("mae", False), Metric("rmse", False), Metric("r2", True)


def direction(metrics: Iterable[Metric], name: str) -> int:
    """The sign that makes more of a score better; 0 if it is not known."""
    fitting = [metric for metric in metrics if f"{name}_".startswith(f"{metric.name}_")]
    higher = max(fitting, key=lambda metric: len(metric.name)).higher_is_better if fitting else None
    return 0 if higher is None else 1 if higher else -1


def selecting_metric(task: Mapping[str, Any], metrics: Mapping[str, Any] | None = None) -> str:
    """The validation score by which a config's ``task`` section picks the epoch.

    The labels can decide it too, so give the run's ``metrics.json`` where there is one.
    """
    if metrics and metrics.get("selected_by"):
        return metrics["selected_by"]
    name = task.get("select_by") or (task.get("loss") or "accuracy").replace("auto", "mae")
    is_of_classes = any(name == metric.name for metric in CLASSIFICATION)
    return "loss" if task.get("objective") == "regression" and is_of_classes else name
