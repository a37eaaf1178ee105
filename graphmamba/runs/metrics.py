"""Which score speaks for a run, and which way is up."""

from collections.abc import Mapping
from typing import Any

RISING = ("accuracy", "auroc", "average_precision", "mrr", "hits_at_10")


def selecting_metric(task: Mapping[str, Any]) -> str:
    """The validation score by which a config's ``task`` section picks the epoch."""
    return task.get("select_by") or task["loss"]


def higher_is_better(metric: str) -> bool:
    return metric.removesuffix("_new").removesuffix("_repeated") in RISING


def direction(metric: str) -> int:
    """The sign that makes more of a score better."""
    return 1 if higher_is_better(metric) else -1
