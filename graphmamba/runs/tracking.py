"""Sends a run's settings, scores, pictures and model to wandb, if asked."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from graphmamba.errors import RunError
from graphmamba.files import MODEL_FILES, read_json, write_json
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.identity import flatten
from graphmamba.runs.labels import Label, fitted, slug
from graphmamba.validation import Settings

BY_EPOCH = ("train/*", "val/*", "lr", "seconds")
IMAGES = (".png", ".jpg", ".jpeg")
CONFUSION = ("Actual", "Predicted", "nPredictions")  # the columns that wandb's chart of that name reads


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"]
    # logger=csv has none of these.
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    offline: bool = False
    save_model: bool = False


def shared_tags(folders: Iterable[Path]) -> tuple[str, ...]:
    """Those under which these runs were logged, so that their report is found beside them."""
    return tuple(sorted({tag for folder in folders for tag in _noted(folder).get("tags", ())}))


def _noted(folder: Path) -> dict[str, Any]:
    with suppress(RunError, OSError):
        return read_json(RunFolder(folder).wandb)
    return {}


@contextmanager
def tracked(
    settings: LoggerSettings, config: dict[str, Any], folder: Path, label: Label, job_type: str = "train"
) -> Iterator[Any]:
    """A wandb run, or None. One that the caller has started stays open; a new one fails if the block raises."""
    if settings.name != "wandb":
        yield None
        return
    import wandb

    theirs = wandb.run
    run = theirs or _start(settings, flatten(config), folder, label, job_type)
    try:
        if job_type == "train":
            for name in BY_EPOCH:
                run.define_metric(name, step_metric="epoch")
            if theirs is None:
                write_json(RunFolder(folder).wandb, {"id": run.id, "group": run.group or None, "tags": label.tags})
            else:
                run.config.setdefaults(flatten(config))
        yield run
    except BaseException:
        if theirs is None:
            run.finish(exit_code=1)
        raise
    if theirs is None:
        run.finish()


def log_results(
    run: Any, settings: LoggerSettings, folder: RunFolder, metrics: Mapping[str, Any], pictures: Sequence[str]
) -> None:
    """Of a run that has saved its model. The keys are the same in all runs, so that wandb shows them side by side."""
    import wandb

    run.summary.update({key.replace(".", "/"): value for key, value in flatten(metrics).items()})
    files = (folder.path / name for name in pictures)
    media: dict[str, Any] = {x.stem: wandb.Image(str(x)) for x in files if x.suffix in IMAGES and x.is_file()}
    part = "test" if "test" in metrics else "val"
    if (found := read_json(folder.breakdown)[part])["confusion"]:
        rows = zip(found["classes"], found["confusion"], strict=True)
        cells = [[actual, *cell] for actual, row in rows for cell in zip(found["classes"], row, strict=True)]
        table, fields = wandb.Table(list(CONFUSION), cells), {name: name for name in CONFUSION}
        title = {"title": f"Confusion matrix, {part}"}
        media[f"confusion_{part}"] = wandb.plot_table("wandb/confusion_matrix/v1", table, fields, title)
    if media:
        run.log(media)
    if settings.save_model:
        scores = {key: metrics[key] for key in ("val", "test", "identity") if key in metrics}
        model = wandb.Artifact(f"{slug(run.name or 'model')}-{run.id}", "model", metadata=scores)
        for name in MODEL_FILES:
            model.add_file(str(folder.model / name))
        run.log_artifact(model)


def _start(settings: LoggerSettings, config: dict[str, Any], folder: Path, label: Label, job_type: str) -> Any:
    """Continues the wandb run that ``folder`` has noted, or starts one."""
    import wandb

    noted = _noted(folder) if job_type == "train" else {}
    group = label.group and fitted(label.group)
    try:
        return wandb.init(
            id=noted.get("id"),
            resume="allow" if noted else None,
            project=settings.project,
            entity=settings.entity,
            group=settings.group or os.environ.get("WANDB_RUN_GROUP") or noted.get("group") or group,
            tags=[*filter(None, os.environ.get("WANDB_TAGS", "").split(",")), *label.tags] or None,
            job_type=job_type,
            name=fitted(label.name),
            dir=folder.resolve(),  # wandb's own process stays in the working folder of the first run
            config=config,
            allow_val_change=True,  # a resumed run differs in keys such as `resume`
            mode="offline" if settings.offline else None,
            settings=wandb.Settings(console="off", quiet=True),
        )
    except wandb.Error as error:
        raise RunError(
            f"wandb could not start: {error} Run `wandb login`, or set logger.offline=true to need no account."
        ) from error
