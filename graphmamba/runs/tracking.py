"""Sends a run's settings and scores to wandb, if asked."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from graphmamba.errors import RunError
from graphmamba.files import read_json, write_json
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.identity import flatten
from graphmamba.validation import Settings

BY_EPOCH = ("train/*", "val/*", "lr", "seconds")


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"]
    # logger=csv has none of these.
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    offline: bool = False


def sweep_group(sweep_dir: str, overrides: Iterable[str]) -> str:
    """Names a sweep by its folder and its grid, since many sweeps share a folder, or a folder's name."""
    folder = Path(sweep_dir).resolve()
    return f"{folder.name}-{hashlib.sha256(repr([folder, *sorted(overrides)]).encode()).hexdigest()[:6]}"


def shared_group(folders: Iterable[Path]) -> str | None:
    """The wandb group of these runs, if those that were logged have the same one."""
    groups = {_noted(folder).get("group") for folder in folders} - {None}
    return groups.pop() if len(groups) == 1 else None


def _noted(folder: Path) -> dict[str, Any]:
    with suppress(RunError, OSError):
        return read_json(RunFolder(folder).wandb)
    return {}


@contextmanager
def tracked(
    settings: LoggerSettings, config: dict[str, Any], folder: Path, group: str | None, job_type: str = "train"
) -> Iterator[Any]:
    """A wandb run, or None. One that the caller has started stays open; a new one fails if the block raises."""
    if settings.name != "wandb":
        yield None
        return
    import wandb

    theirs = wandb.run
    run = theirs or _start(settings, flatten(config), folder, group, job_type)
    try:
        if job_type == "train":
            for name in BY_EPOCH:
                run.define_metric(name, step_metric="epoch")
            if theirs is None:
                write_json(RunFolder(folder).wandb, {"id": run.id, "group": run.group or None})
            else:
                run.config.setdefaults(flatten(config))
        yield run
    except BaseException:
        if theirs is None:
            run.finish(exit_code=1)
        raise
    if theirs is None:
        run.finish()


def _start(settings: LoggerSettings, config: dict[str, Any], folder: Path, group: str | None, job_type: str) -> Any:
    """Continues the wandb run that ``folder`` has noted, or starts one."""
    import wandb

    noted = _noted(folder) if job_type == "train" else {}
    try:
        return wandb.init(
            id=noted.get("id"),
            resume="allow" if noted else None,
            project=settings.project,
            entity=settings.entity,
            group=settings.group or os.environ.get("WANDB_RUN_GROUP") or noted.get("group") or group,
            job_type=job_type,
            name=folder.name,
            dir=folder,
            config=config,
            allow_val_change=True,  # a resumed run differs in keys such as `resume`
            mode="offline" if settings.offline else None,
            settings=wandb.Settings(console="off", quiet=True),
        )
    except wandb.Error as error:
        raise RunError(
            f"wandb could not start: {error} Run `wandb login`, or set logger.offline=true to need no account."
        ) from error
