"""What happens between epochs: validation, the best weights, early stopping, logs and checkpoints."""

import csv
import io
import math
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any, NoReturn

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor
from tqdm import tqdm

from graphmamba.errors import RunError, SettingError
from graphmamba.files import FORMAT, check_format, replacing, writing
from graphmamba.runs.building import seed_torch
from graphmamba.runs.folder import RunFolder
from graphmamba.runs.log import log
from graphmamba.runs.settings import TrainerSettings
from graphmamba.runs.termination import Termination
from graphmamba.tasks.metrics import direction
from graphmamba.tasks.registry import task_spec
from graphmamba.tasks.training.task import Task


class Epochs(Callback):
    """Its whole state travels in the one checkpoint file, so the parts of a killed run cannot disagree.

    With a ``fixed`` number of epochs nothing is validated, and the last weights are kept.
    """

    def __init__(
        self,
        task: Task,
        settings: TrainerSettings,
        seed: int,
        folder: RunFolder,
        tracker: Any,
        fixed: int | None = None,
    ) -> None:
        self.fixed, self.most = fixed, fixed or settings.max_epochs
        self.task, self.settings, self.seed, self.folder, self.tracker = task, settings, seed, folder, tracker
        self.direction = direction(task_spec(task.settings.name).metrics, task.monitor)
        if not self.direction:
            raise SettingError(f"The task does not say whether more {task.monitor} is better, so it picks no epoch.")
        self.rows: list[dict[str, float]] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}
        self.earlier_seconds = 0.0
        self.termination = Termination()
        self._losses: list[Tensor] = []
        self._saved_epoch = 0

    def state_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "rows": self.rows,
            "best_epoch": self.best_epoch,
            "best_weights": self.best_weights,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        check_format(self.folder.checkpoint, state_dict["format"])
        self.rows, self.best_epoch, self.best_weights = (
            state_dict[key] for key in ("rows", "best_epoch", "best_weights")
        )
        self.earlier_seconds = self.rows[-1]["seconds"]
        self._saved_epoch = len(self.rows)

    def read_checkpoint(self) -> None:
        path = self.folder.checkpoint
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:  # torch writes checksums, and does not compare them
                    raise zipfile.BadZipFile
            state = torch.load(path, map_location="cpu", weights_only=True)["callbacks"][self.state_key]
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
            raise RunError(f"{path} is damaged. Start the run anew with overwrite=true.") from error
        self.load_state_dict(state)

    @property
    def done(self) -> bool:
        waited = len(self.rows) - self.best_epoch
        return len(self.rows) >= self.most or waited >= (self.settings.patience or math.inf)

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        self.termination.listen()
        if trainer.world_size != self.settings.processes:
            raise RunError(
                f"The cluster started {trainer.world_size} process(es), but trainer.devices and trainer.num_machines "
                f"ask for {self.settings.processes}. Make them agree."
            )
        torch.set_num_threads(self.settings.threads or torch.get_num_threads())  # Lightning's launcher chose its own
        self._started = self._saved = time.monotonic()
        trainer.should_stop = self.done
        self.task.splits_batches = self.settings.split_batches and trainer.world_size > 1
        if trainer.is_global_zero:
            self._write_rows(self.rows, "w")  # drops the epochs after the checkpoint
        shown = self.settings.progress_bar and trainer.is_global_zero
        self._bar = tqdm(
            total=self.most,
            initial=len(self.rows),
            unit="epoch",
            disable=not shown,
            mininterval=1,
            leave=False,
        )

    def on_train_epoch_start(self, trainer: Trainer, _: LightningModule) -> None:
        seed_torch(self.seed, 1 + trainer.current_epoch, 0 if self.task.splits_batches else trainer.global_rank)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._losses.append(outputs["loss"])
        # Only whole epochs are saved. If the last one is on disk there is no need to wait for the end of this one.
        is_saved = self._saved_epoch == len(self.rows) > 0
        if is_saved and self.termination.ends_process and self._is_terminated(trainer):
            self.stop(trainer)

    def on_train_epoch_end(self, trainer: Trainer, _: LightningModule) -> None:
        task, epoch = self.task, len(self.rows) + 1
        loss = torch.stack(self._losses).mean()
        task.require_finite(loss)
        with torch.no_grad():
            scores = {} if self.fixed else task.eval().scores("val", quick=True)
        scores = trainer.strategy.broadcast(scores)  # so that all processes stop at the same epoch
        task.train()
        if not self.fixed and not math.isfinite(scores.get(task.monitor, math.nan)):
            raise RunError(f"The validation {task.monitor} is not a number in epoch {epoch}. Lower optimizer.lr.")
        row = {
            "epoch": epoch,
            "seconds": round(self.earlier_seconds + time.monotonic() - self._started, 3),
            "lr": trainer.optimizers[0].param_groups[0]["lr"],
            "train/loss": float(trainer.strategy.reduce(loss)),
            **{f"val/{name}": value for name, value in scores.items()},
        }
        self._losses = []
        if self.fixed or not self.rows or self._merit(row) > self._merit(self.rows[self.best_epoch - 1]):
            self.best_epoch = epoch
            self.best_weights = {name: x.detach().to("cpu", copy=True) for name, x in task.state_dict().items()}
        self.rows.append(row)
        trainer.should_stop = self.done

        if trainer.is_global_zero:
            self._report(row)
        due = self.done or epoch == 1 or time.monotonic() - self._saved >= self.settings.checkpoint_seconds
        terminated = self._is_terminated(trainer)
        if trainer.strategy.broadcast(due) or terminated:
            trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
            self._saved, self._saved_epoch = time.monotonic(), epoch
        if terminated and self.termination.ends_process:
            self.stop(trainer)

    def stop(self, trainer: Trainer) -> NoReturn:
        self._bar.close()
        message = f"Stopped by SIGTERM. {self.folder.path} holds epoch {self._saved_epoch}: go on with resume=true."
        self.termination.exit(message if trainer.is_global_zero else None)

    def _is_terminated(self, trainer: Trainer) -> bool:
        """The same answer in all processes, whichever of them got the signal."""
        return trainer.strategy.reduce_boolean_decision(self.termination.requested, all=False)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def _merit(self, row: dict[str, float]) -> tuple[float, float]:
        """Accuracy moves in steps, so the loss breaks its ties."""
        score = row[f"val/{self.task.monitor}"]
        return self.direction * score, -row.get("val/loss", 0)

    def _report(self, row: dict[str, float]) -> None:
        self._write_rows([row], "a")
        log.info(", ".join(f"{name} {value:.5g}" for name, value in row.items()))
        key, best = f"val/{self.task.monitor}", self.rows[self.best_epoch - 1]
        validated = f", {key} {row[key]:.4g}, best {best[key]:.4g}" if key in row else ""
        self._bar.set_postfix_str(f"loss {row['train/loss']:.3f}{validated}", refresh=False)
        self._bar.update()
        if self.tracker is not None:
            self.tracker.log(row)

    def _write_rows(self, rows: list[dict[str, float]], mode: str) -> None:
        with writing(self.folder.epochs), self.folder.epochs.open(mode, newline="") as file:
            for row in rows:
                csv.writer(file).writerows([row, row.values()] if row["epoch"] == 1 else [row.values()])


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides why a write failed
        torch.save(checkpoint, content)
        with replacing(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())
