"""One run, from its config to its finished folder."""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from graphmamba import __version__
from graphmamba.errors import RunError
from graphmamba.files import read_json, write_json
from graphmamba.models.diagnostics import memory_length, update_share
from graphmamba.ops.backends import resolve_backend
from graphmamba.outputs import Output, check_outputs
from graphmamba.runs.building import build_task, seed_torch, seeded_task
from graphmamba.runs.epochs import Epochs
from graphmamba.runs.folder import HANDED_DOWN, RunFolder, choose_folder
from graphmamba.runs.formats import comparable, read_record
from graphmamba.runs.identity import identity
from graphmamba.runs.inputs import as_record, model_files, named_files
from graphmamba.runs.labels import Label, run_label
from graphmamba.runs.log import log, logging_to
from graphmamba.runs.recorded import as_recorded, changed_defaults
from graphmamba.runs.saved import save_model
from graphmamba.runs.settings import RunSettings
from graphmamba.runs.summary import summary
from graphmamba.runs.tracking import log_results, tracked
from graphmamba.runs.trainer import build_trainer, on_this_machine
from graphmamba.runs.typed_keys import refuse_unused
from graphmamba.tasks.registry import task_spec
from graphmamba.tasks.sources.fingerprints import data_hashes, fingerprint
from graphmamba.tasks.training.task import Task
from graphmamba.validation import parse


def execute(
    config: dict[str, Any],
    sweep_dir: str | None = None,
    given: Mapping[str, Any] | None = None,
    data: object = None,
    grid: Sequence[str] = (),
    label: Label | None = None,
) -> Path:
    """Trains, scores and saves. Nothing is written until the settings and the data are known to be good.

    ``given`` holds objects in place of the data set's files, and ``data`` takes the place of the whole data set.
    ``grid`` holds the overrides that the user typed, and ``label`` is what a tracker calls a job of a sweep.
    """
    started = time.monotonic()
    settings: RunSettings = parse(RunSettings, config, "")
    folder = choose_folder(config, settings, sweep_dir)
    if settings.resume and folder.has_work:
        config = _with_recorded_defaults(config, folder)
        settings = parse(RunSettings, config, "")
    if sweep_dir is not None and _is_requeued(folder):
        settings = settings.model_copy(update={"overwrite": False})
    resume = settings.resume or (sweep_dir is not None and not settings.overwrite)
    settings = _placed(settings, folder if resume else None)
    trainer, spec = build_trainer(settings.trainer, folder.path), task_spec(settings.task["name"])
    leads, inputs = _leads(trainer), named_files(settings.dataset | dict(given or {}))
    if leads:
        folder.check(config, {}, resume, settings.overwrite)
        _keep_inputs(folder, spec.pictures, inputs, settings.init_from)
    task, settings = seeded_task(settings, data, given)

    if leads and not (resume and folder.has_work):
        refuse_unused(config, grid, given or {})
    for warning in task.warnings(settings.refit) if leads else ():
        warnings.warn(warning, stacklevel=1)

    with ExitStack() as stack:
        tracker = None
        if leads:
            stack.enter_context(folder.locked(wait=sweep_dir is not None))  # a search may draw a job twice
            read, protocol = data_hashes(task.loaded, task.own_split()), fingerprint(*task.scored_on())
            checked = (
                comparable(read, protocol, read_record(folder.record)) if resume and folder.is_unfinished else read
            )
            folder.check(config, checked, resume, settings.overwrite)
            if resume and folder.metrics.exists():
                print(summary(task, read_json(folder.metrics), folder.path, "Already finished"))
                return folder.path
            if not (resume and folder.checkpoint.exists()):
                record = read | as_record(inputs, folder) | {"protocol": protocol}
                folder.start(config, **record, metrics=spec.metrics, pictures=spec.pictures)
            stack.enter_context(logging_to(folder))
            label = label or run_label(config, grid, folder.path)
            tracker = stack.enter_context(tracked(settings.logger, config, folder.path, label))

        epochs = Epochs(task, settings.trainer, settings.seed, folder, tracker)
        _train(task, trainer, epochs, resume and folder.checkpoint.exists())
        with torch.no_grad():
            metrics = _score(task.eval(), settings, folder, leads)
        served = _refitted(task, settings, folder, epochs.best_epoch) if settings.refit else task
        if leads:
            save_model(folder.model, served)
            metrics |= {"refit": True} if settings.refit else {}
            metrics |= {
                "seed": settings.seed,
                "identity": identity(config),
                "epochs": len(epochs.rows),
                "best_epoch": epochs.best_epoch,
                "seconds": round(epochs.earlier_seconds + time.monotonic() - started, 2),
                "device": task.device.type,
                "threads": torch.get_num_threads(),
                "versions": {"graphmamba": __version__}
                | {name: version(name) for name in ("torch", "numba", "lightning")},
            }
            if tracker is not None:
                log_results(tracker, settings.logger, folder, metrics, spec.pictures)
            text = summary(task, metrics, folder.path, "Finished")
            log.info(text)
            write_json(folder.metrics, metrics)
            print(text)
    return folder.path


def _keep_inputs(folder: RunFolder, pictures: Sequence[str], inputs: list[str], start: str | int | None) -> None:
    files = dict.fromkeys([*folder.files, *(folder.path / name for name in pictures)])
    saved = [] if start is None else model_files(str(start))
    check_outputs([Output(f"run_dir={folder.path}", file) for file in files], [*inputs, *saved], folder.path)


def _with_recorded_defaults(config: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    record = read_record(folder.record)
    if kept := [f"{key}={value}" for key, value in changed_defaults(config, record).items() if value is not None]:
        print(f"The run keeps the settings that it recorded: {', '.join(kept)}.")
    return as_recorded(config, record)


def _is_requeued(folder: RunFolder) -> bool:
    """Whether Slurm has restarted a job that had begun to train, which must not overwrite its own work."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0 and folder.is_unfinished


def _placed(settings: RunSettings, resumed: RunFolder | None) -> RunSettings:
    """Decides the device and the threads. Under ``auto``, a run that recorded ``cpu`` or ``gpu`` resumes there."""
    trainer = settings.trainer
    if trainer.accelerator == "auto" and resumed is not None and resumed.is_unfinished:
        trainer = trainer.model_copy(update={"accelerator": resumed.read_config()["trainer"]["accelerator"]})
    return settings.model_copy(update={"trainer": on_this_machine(trainer, settings.model.get("backend"))})


def _leads(trainer: Trainer) -> bool:
    """Whether this process writes. Lightning's own answer is not final until it has started the others."""
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    return cluster is None or cluster.node_rank() == cluster.local_rank() == 0


def _train(task: Task, trainer: Trainer, epochs: Epochs, resume: bool) -> None:
    if not task.fit_closed_forms():
        if epochs.settings.processes > 1:
            raise RunError("This model is fitted in closed form, in one process. Set trainer.devices=1.")
        return
    if resume:
        epochs.read_checkpoint()
        try:
            task.load_state_dict(epochs.best_weights)
        except RuntimeError as error:
            raise RunError(
                f"The weights in {epochs.folder.checkpoint} do not fit the model that the data now give: its inputs "
                "or its code have changed. Finish the run as it was started, or start anew with overwrite=true."
            ) from error
    if epochs.settings.processes > 1 or not epochs.done:
        trainer.callbacks.append(epochs)  # type: ignore[attr-defined]
        os.environ[HANDED_DOWN] = str(epochs.folder.path)
        torch.set_flush_denormal(True)  # a deep stack's gradients vanish into that range, where CPUs crawl
        try:
            trainer.fit(task, ckpt_path=epochs.folder.checkpoint if resume else None, weights_only=True)
        except SIGTERMException:  # it came before the first batch, while Lightning's own handler listened
            epochs.stop(trainer)
        finally:
            del os.environ[HANDED_DOWN]
            torch.set_flush_denormal(False)
        if epochs.termination.requested and epochs.termination.ends_process:  # it came after the last checkpoint
            epochs.stop(trainer)
    task.load_state_dict(epochs.best_weights)
    task.to(trainer.strategy.root_device)


def _refitted(chosen: Task, settings: RunSettings, folder: RunFolder, epochs: int) -> Task:
    """The same training on all rows, for as many epochs as validation chose."""
    seed_torch(settings.seed)
    task, own = build_task(settings, chosen.loaded, refit=True), RunFolder(folder.refit)
    own.path.mkdir(exist_ok=True)
    log.info("Refitting on all rows")
    callback = Epochs(task, settings.trainer, settings.seed, own, None, fixed=epochs)
    _train(task, build_trainer(settings.trainer, own.path), callback, own.checkpoint.exists())
    task.adopt_calibration(chosen)
    return task


def _score(task: Task, settings: RunSettings, folder: RunFolder, leads: bool) -> dict[str, Any]:
    parts = ("val", "test") if settings.test else ("val",)
    seed_torch(settings.seed)
    task.review_weights()
    task.calibrate()
    metrics: dict[str, Any] = {part: task.scores(part) for part in parts}
    if not leads:
        return metrics
    if settings.plot:
        task.draw(parts[-1], folder.path)
    backend = settings.model.get("backend")
    metrics |= {
        **task.described(),
        **task.run_setup.ablation.described(),
        "references": {part: task.reference_scores(part) for part in parts},
        "backend": None if backend is None else resolve_backend(backend, task.device),
        "update_share": update_share(task, task.probe),
        "memory_length": memory_length(task, task.probe),
        "parameters": task.parameter_count(),
        "hidden_channels": settings.model.get("hidden_channels"),
    }
    write_json(folder.breakdown, {part: asdict(task.breakdown(part)) for part in parts})
    return metrics
