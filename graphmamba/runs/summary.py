"""The few lines that close a run."""

from pathlib import Path
from typing import Any

SHOWN = ("accuracy", "auroc", "average_precision", "mae", "rmse", "mse", "mape")


def summary(metrics: dict[str, Any], folder: Path, opening: str) -> str:
    parts = [part for part in ("val", "test") if part in metrics]
    columns = [(part, name) for part in parts for name in SHOWN if name in metrics[part]]
    rows = {"this run": metrics}
    for name in metrics["references"]["val"]:
        rows[name] = {part: metrics["references"][part][name] for part in parts}

    epochs = f", best epoch {metrics['best_epoch']} of {metrics['epochs']}" if metrics["epochs"] else ""
    lines = [f"{opening} in {metrics['seconds']:.0f} s{epochs}."]
    widths = [max(len(part) + len(name) + 3, 11) for part, name in columns]
    lines.append(
        " " * 12 + "".join(f"{part} {name}".rjust(width) for (part, name), width in zip(columns, widths, strict=True))
    )
    for label, scores in rows.items():
        cells = (f"{scores[part][name]:#.4g}".rjust(width) for (part, name), width in zip(columns, widths, strict=True))
        lines.append(f"  {label:<10}{''.join(cells)}")
    if metrics["update_share"] is not None:
        memory = f", memory length {length:.3g}" if (length := metrics.get("memory_length")) else ""
        lines.append(f"Backend {metrics['backend']}, update share {metrics['update_share']:.3g}{memory}.")
    return "\n".join([*lines, f"Run folder: {folder}"])
