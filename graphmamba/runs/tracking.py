"""Sends a run's settings and scores to wandb, if asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from graphmamba.errors import RunError
from graphmamba.runs.identity import flatten
from graphmamba.validation import Settings


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"]
    project: str = "graphmamba"
    entity: str | None = None
    group: str | None = None
    offline: bool = False


@contextmanager
def tracked(
    settings: LoggerSettings, config: dict[str, Any], folder: Path, group: str | None, job_type: str = "train"
) -> Iterator[Any]:
    """A wandb run, or None. It is marked as failed if the block raises."""
    if settings.name != "wandb":
        yield None
        return
    import wandb

    try:
        run = wandb.init(
            project=settings.project,
            entity=settings.entity,
            group=settings.group or group,
            job_type=job_type,
            name=folder.name,
            dir=folder,
            config=flatten(config),
            mode="offline" if settings.offline else None,
            settings=wandb.Settings(console="off", quiet=True),
        )
    except wandb.Error as error:
        raise RunError(
            f"wandb could not start: {error} Run `wandb login`, or set logger.offline=true to need no account."
        ) from error
    if job_type == "train":
        run.define_metric("*", step_metric="epoch")
    try:
        yield run
    except BaseException:
        run.finish(exit_code=1)
        raise
    run.finish()
