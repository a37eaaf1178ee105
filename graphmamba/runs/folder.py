"""A run's folder: where it is, and whether a run may start in it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from graphmamba.errors import RunError, SettingError, describe
from graphmamba.files import DESCRIPTION, RUN_FILES, replacing, write_json, writing
from graphmamba.runs.formats import read_config, read_record
from graphmamba.runs.identity import ACCELERATOR, essentials, identity
from graphmamba.runs.recorded import is_same_command

if TYPE_CHECKING:  # reading run folders needs no torch
    from graphmamba.runs.settings import RunSettings

HANDED_DOWN = "GRAPHMAMBA_RUN_DIR"  # tells the processes that Lightning starts which folder the first one chose


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"  # written first: marks the folder as a run's
        self.config = path / "config.yaml"
        self.log = path / "train.log"
        self.epochs = path / "epochs.csv"
        self.checkpoint = path / "checkpoint.ckpt"
        self.model = path / "model"
        self.refit = path / "refit"  # the checkpoint and the epochs of the second training
        self.failure = path / "failure.json"
        self.breakdown = path / "breakdown.json"
        self.wandb = path / "wandb.json"  # the wandb run that resuming continues
        self.metrics = path / "metrics.json"  # written last: marks the run as finished

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Keeps other runs out. The system frees the lock when its process ends, however it ends."""
        self.refuse_foreign()
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path / ".lock", timeout=-1 if wait else 0):
                yield
        except Timeout as error:
            raise RunError(f"Another run is using {self.path}. Wait for it, or choose another run_dir.") from error

    def refuse_foreign(self) -> None:
        if self.path.is_file() or (not self.record.exists() and any(self.path.glob("[!.]*"))):
            raise RunError(f"{self.path} holds files that are not a run's. Choose a new or empty run_dir.")

    @property
    def files(self) -> list[Path]:
        """Those that a run may write here, and the pictures of the run that is here now."""
        pictures = []
        with suppress(RunError, OSError):
            pictures = [Path(name).name for name in read_record(self.record).get("pictures", ())]
        return [self.path / name for name in (*RUN_FILES, *pictures)]

    @property
    def is_unfinished(self) -> bool:
        return self.has_work and not self.metrics.exists()

    @property
    def has_work(self) -> bool:
        """Whether it holds a run that is finished, or can be resumed."""
        return self.record.exists() and (self.metrics.exists() or self.checkpoint.exists())

    def check(self, config: dict[str, Any], hashes: dict[str, str], resume: bool, overwrite: bool) -> None:
        """Refuses to lose work without being asked, or to go on with another run's. ``hashes`` are the data's."""
        self.refuse_foreign()
        finished = self.metrics.exists()
        if overwrite or not self.has_work:
            return
        if not resume:
            state, way = ("a finished", "") if finished else ("an unfinished", "resume=true to go on with it, ")
            raise RunError(f"{self.path} holds {state} run. Use {way}overwrite=true to replace it, or another run_dir.")
        record, now = read_record(self.record), essentials(config)
        then = record["settings"]
        differing = [key for key in then | now if now.get(key) != then.get(key) and key != ACCELERATOR]
        changes = [f"{key}={then.get(key)}, not {now.get(key)}" for key in differing]
        if any(record.get(key, value) != value for key, value in hashes.items()):
            changes.append("other data")
        if changes:
            raise RunError(
                f"The run in {self.path} was started with {'; '.join(changes[:5])}. "
                "Resume it as it was, or use overwrite=true or another run_dir."
            )

    def start(self, config: dict[str, Any], **record: Any) -> None:
        """Clears what an earlier run wrote, and nothing else. ``record`` holds further entries of ``run.json``."""
        for file in self.files:
            if file != self.record:
                file.unlink(missing_ok=True)
        for inner in (self.model, self.refit):
            with suppress(OSError):
                inner.rmdir()
        record |= {"identity": identity(config), "preset": config["applied_preset"], "overrides": config["overrides"]}
        write_json(self.record, {"data": None, "protocol": None} | record | {"settings": essentials(config)})
        with replacing(self.config) as draft:
            OmegaConf.save(OmegaConf.create(config), draft)

    def read_config(self) -> dict[str, Any]:
        return read_config(self.config, self.record if self.record.exists() else self.model / DESCRIPTION)

    def note_failure(self, config: dict[str, Any], error: Exception) -> None:
        """Records why a run stopped, or never started. A finished or busy folder is left as it is."""
        with suppress(RunError, OSError), self.locked():
            if not self.record.exists():
                self.start(config)
            if not self.metrics.exists():
                write_json(self.failure, {"error": describe(error)})


def choose_folder(config: dict[str, Any], settings: "RunSettings", sweep_dir: str | None) -> RunFolder:
    if settings.resume and settings.overwrite:
        raise SettingError("resume=true and overwrite=true contradict each other. Choose one.")
    if sweep_dir is not None:
        if settings.run_dir is not None:
            raise SettingError("With -m, runs are named by their settings. Set hydra.sweep.dir in place of run_dir.")
        if settings.trainer.processes > 1:
            raise SettingError("With -m, each run takes one process. Start runs on several devices one by one.")
        path = Path(sweep_dir) / identity(config)
        return _of_same_command(config, path, "*") if settings.resume else RunFolder(path)
    if settings.run_dir is not None:
        return RunFolder(Path(str(settings.run_dir)).expanduser())
    if settings.trainer.num_machines > 1:
        raise SettingError("Several machines need a run_dir that they all see.")
    if HANDED_DOWN in os.environ:
        return RunFolder(Path(os.environ[HANDED_DOWN]))

    stem = f"{settings.dataset['name']}-{settings.model['name']}"
    name = f"{stem}-{identity(config)}"
    paths = (Path("runs") / (name if number == 1 else f"{name}-{number}") for number in count(1))
    latest = path = next(paths)
    while path.exists():
        latest, path = path, next(paths)
    if settings.resume:
        return _of_same_command(config, latest, f"{stem}-*")
    return RunFolder(latest if settings.overwrite else path)


def _of_same_command(config: dict[str, Any], path: Path, pattern: str) -> RunFolder:
    """``path``, or else the latest run of the same command, to which other defaults gave another name."""
    siblings = [] if path.exists() else sorted(path.parent.glob(pattern), key=os.path.getmtime, reverse=True)
    for older in map(RunFolder, siblings):
        with suppress(RunError):
            if older.has_work and is_same_command(config, read_record(older.record)):
                return older
    return RunFolder(path)
