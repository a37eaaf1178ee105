"""What all tasks share: the optimiser, and what a run asks of them."""

from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from graphmamba.errors import RunError
from graphmamba.nn.layer import Layer
from graphmamba.nn.mamba import Mamba
from graphmamba.nn.residuals import SDFResidual
from graphmamba.validation import Settings

Scores = dict[str, float]


class OptimizerSettings(Settings):
    name: Literal["adam", "adamw", "radam"]
    lr: PositiveFloat
    update_lr: PositiveFloat | None
    gate_lr: PositiveFloat | None
    weight_decay: NonNegativeFloat
    final_lr_ratio: float = Field(gt=0, le=1)


class Task(LightningModule):
    """Trains ``model``, which holds all that a saved model needs.

    A loader only counts steps. Each step draws its batch from torch's generator, which a run seeds anew for
    every epoch and process, so a resumed run sees the batches that it would have seen.
    """

    model: Any
    monitor: str
    """The validation score that picks the epoch."""
    steps_per_epoch: int

    def __init__(self, optimizer: OptimizerSettings) -> None:
        super().__init__()
        self.optimizer_settings = optimizer

    def loss(self, step: int) -> Tensor:
        raise NotImplementedError

    def scores(self, part: str, quick: bool = False) -> Scores:
        """The scores on ``val`` or ``test``; with ``quick``, those that are logged at each epoch."""
        raise NotImplementedError

    def probe(self) -> None:
        """Runs the model on some validation inputs."""
        raise NotImplementedError

    def fit_closed_forms(self) -> bool:
        """Fits what needs no gradient. Returns whether there is more to train."""
        return True

    def calibrate(self) -> None:
        """Fits what is fitted on validation data once the weights are chosen."""

    def warnings(self, refit: bool) -> list[str]:
        """What a user should know of the data before training starts."""
        return []

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """The scores of simple rules, by name, to print beside the model's."""
        return {}

    def draw(self, part: str, folder: Path) -> None:
        """Saves pictures of the model's outputs."""

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def train_dataloader(self) -> range:
        return range(self.steps_per_epoch)

    def training_step(self, step: int, _: int) -> Tensor:
        loss = self.loss(step)
        # Summed over processes, so that they all stop together.
        if not self.trainer.strategy.reduce(loss.detach().clone(), reduce_op="sum").isfinite():
            raise RunError(
                f"The loss became {loss.item()} in epoch {self.current_epoch + 1}, so the run was stopped. "
                "Lower optimizer.lr, or set trainer.gradient_clip or a model.norm."
            )
        return loss

    def configure_optimizers(self) -> Any:
        settings = self.optimizer_settings
        rates: dict[nn.Parameter, float | None] = {}
        undecayed = set()
        for module in self.modules():
            if isinstance(module, Layer) and module.update is not None:
                rates |= dict.fromkeys(module.update.parameters(), settings.update_lr)
            elif isinstance(module, SDFResidual):
                rates |= dict.fromkeys(module.parameters(), settings.gate_lr)
            elif isinstance(module, Mamba):
                # Zero is no neutral value for these: decay would shorten the memory and cut the block's skip.
                undecayed |= {module.A_log, module.D, module.dt_proj.bias}
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for parameter in self.parameters():
            decay = 0.0 if parameter in undecayed else settings.weight_decay
            groups.setdefault((rates.get(parameter) or settings.lr, decay), []).append(parameter)

        listed = [{"params": group, "lr": lr, "weight_decay": decay} for (lr, decay), group in groups.items()]
        optimizer: torch.optim.Optimizer
        if settings.name == "radam":
            optimizer = torch.optim.RAdam(listed, foreach=True)
        else:
            optimizer = torch.optim.Adam(listed, fused=True, decoupled_weight_decay=settings.name == "adamw")
        steps = self.steps_per_epoch * (self.trainer.max_epochs or 1)
        decay_by = torch.optim.lr_scheduler.ExponentialLR(optimizer, settings.final_lr_ratio ** (1 / steps))
        return [optimizer], [{"scheduler": decay_by, "interval": "step"}]

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning's own clipping refuses fused optimisers under mixed precision.
        if gradient_clip_val:
            nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val, foreach=True)
