"""The few lines that close a run."""

from pathlib import Path
from typing import Any

from graphmamba.tasks.registry import task_spec
from graphmamba.tasks.training.task import Task


def summary(task: Task, metrics: dict[str, Any], folder: Path, opening: str) -> str:
    shown = [metric.name for metric in task_spec(task.settings.name).metrics if metric.printed]
    parts = [part for part in ("val", "test") if part in metrics]
    columns = [(part, name) for part in parts for name in shown if name in metrics[part]]
    rows = {"this run": metrics}
    for name in metrics["references"]["val"]:
        rows[name] = {part: metrics["references"][part][name] for part in parts}

    epochs = f", best epoch {metrics['best_epoch']} of {metrics['epochs']}" if metrics["epochs"] else ""
    lines = [f"{opening} in {metrics['seconds']:.0f} s{epochs}."]
    widths = [max(len(part) + len(name) + 3, 11) for part, name in columns]
    margin = max(10, *map(len, rows))
    lines.append(
        " " * (2 + margin)
        + "".join(f"{part} {name}".rjust(width) for (part, name), width in zip(columns, widths, strict=True))
    )
    for label, scores in rows.items():
        cells = (
            (f"{scores[part][name]:#.4g}" if name in scores[part] else "").rjust(width)
            for (part, name), width in zip(columns, widths, strict=True)
        )
        lines.append(f"  {label:<{margin}}{''.join(cells)}".rstrip())
    lines += task.remarks(metrics)
    if metrics.get("refit"):
        lines.append("The saved model was then trained again on all rows. These scores are of the one before it.")
    if metrics["update_share"] is not None:
        memory = f", memory length {length:.3g}" if (length := metrics.get("memory_length")) else ""
        lines.append(f"Backend {metrics['backend']}, update share {metrics['update_share']:.3g}{memory}.")
    return "\n".join([*lines, f"Run folder: {folder}"])
