"""What all tasks share: the optimiser, and what a run asks of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from graphmamba.errors import RunError
from graphmamba.nn.block import Block
from graphmamba.nn.layer import Layer
from graphmamba.nn.residuals import SDFResidual
from graphmamba.tasks.metrics import selecting_metric
from graphmamba.tasks.training.ablation import Ablation
from graphmamba.tasks.training.breakdown import Breakdown
from graphmamba.tasks.training.muon import Muon, weight_matrices
from graphmamba.tasks.training.parts import Part
from graphmamba.validation import Settings

Scores = dict[str, float]
WARM_UP = 20  # steps


class OptimizerSettings(Settings):
    name: Literal["adam", "adamw", "radam", "muon"]
    lr: PositiveFloat
    update_lr: PositiveFloat | None
    gate_lr: PositiveFloat | None
    weight_decay: NonNegativeFloat
    final_lr_ratio: float = Field(gt=0, le=1)


@dataclass(frozen=True)
class Setup:
    """What a task is built from, beside its data.

    Attributes:
        task: The checked ``task`` section of the config.
        dataset: That section as it stands, like ``model``.
        optimizer: The checked ``optimizer`` section.
        seed: The run's seed. Torch's generator is seeded already.
        init_from: The saved model whose weights training starts from.
        refit: Whether this is the second training, on all rows.
        ablation: What ``ablate_edges`` does to the edges.
    """

    task: Any
    dataset: Mapping[str, Any]
    model: Mapping[str, Any]
    optimizer: OptimizerSettings
    seed: int
    init_from: Any = None
    refit: bool = False
    ablation: Ablation = field(default_factory=Ablation)


class Task(LightningModule):
    """Trains ``model``, the module that is saved. It is built as ``Task(data, setup)``.

    A subclass sets ``model``, and implements ``loss``, ``scores`` and ``scored_on``. There is no data loader: each
    step draws its batch from torch's generator, which a run seeds anew for every epoch, so a resumed run sees the
    batches that it would have seen. Several processes draw the same batch, and each computes its ``part`` of it.
    """

    model: Any
    loaded: Any  # the data as their loader gave them, before any ``ablate_edges``
    steps_per_epoch = 1
    splits_batches = False

    def __init__(self, data: Any, setup: Setup) -> None:
        super().__init__()
        self.data, self.run_setup, self.settings = data, setup, setup.task
        self.monitor = selecting_metric(vars(setup.task))

    def loss(self, step: int) -> Tensor:
        """The loss of one batch. ``step`` counts from 0 in each epoch."""
        raise NotImplementedError

    def part(self, size: int) -> Part:
        """This process's part of a training batch of ``size`` items."""
        return Part(size, self.trainer.strategy if self.splits_batches else None)

    def scores(self, part: str, quick: bool = False) -> Scores:
        """The scores on ``val`` or ``test``; with ``quick``, those that are logged at each epoch."""
        raise NotImplementedError

    def scored_on(self) -> list[Any]:
        """Tensors and text that define the targets and the split. Reports compare only runs that agree in them."""
        raise NotImplementedError

    def own_split(self) -> list[Any]:
        """Tensors and text of a user's split, where the data class does not hold it as tensors. A run hashes them."""
        return []

    def probe(self) -> None:
        """Runs the model on some validation inputs, so that its update share and memory length can be measured."""

    def fit_closed_forms(self) -> bool:
        """Fits what needs no gradient. Returns whether there is more to train."""
        return True

    def review_weights(self) -> None:
        """After a run has trained, and loaded the weights of its best epoch. It may put others in their place."""

    def calibrate(self) -> None:
        """Fits what is fitted on validation data once the weights are chosen."""

    def adopt_calibration(self, chosen: "Task") -> None:
        """After a refit, which has no validation data left, takes over what ``calibrate`` fitted for ``chosen``."""

    def described(self) -> dict[str, Any]:
        """Entries for ``metrics.json`` beside the scores."""
        return {}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        """Lines for the run's summary, given its ``metrics.json``."""
        return []

    def warnings(self, refit: bool) -> list[str]:
        """What a user should know of the data before training starts."""
        return []

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """The scores of simple rules, by name, to print beside the model's."""
        return {}

    def breakdown(self, part: str) -> Breakdown:
        """Where the errors lie. A run asks for it after ``scores`` and ``reference_scores``."""
        return Breakdown()

    def draw(self, part: str, folder: Path) -> None:
        """Saves pictures of the model's outputs."""

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def train_dataloader(self) -> range:
        return range(self.steps_per_epoch)

    def training_step(self, step: int, _: int) -> Tensor:
        loss = self.loss(step)
        if self.device.type == "cpu":  # a GPU would have to be waited for, so there the epoch's mean is checked
            self.require_finite(loss)
        return loss

    def require_finite(self, loss: Tensor) -> None:
        # Summed over processes, so that they all stop together.
        if not (total := self.trainer.strategy.reduce(loss.detach().clone(), reduce_op="sum")).isfinite():
            raise RunError(
                f"The loss became {total.item()} in epoch {self.current_epoch + 1}, so the run was stopped. "
                "Lower optimizer.lr, or set trainer.gradient_clip or a model.norm."
            )

    def configure_optimizers(self) -> Any:
        settings = self.run_setup.optimizer
        self._clipped = list(self.parameters())  # walking the modules at every step would cost more than the clipping
        rates: dict[nn.Parameter, float | None] = {}
        undecayed = set()
        for module in self.modules():
            if isinstance(module, Layer) and module.update is not None:
                rates |= dict.fromkeys(module.update.parameters(), settings.update_lr)
            elif isinstance(module, SDFResidual):
                rates |= dict.fromkeys(module.parameters(), settings.gate_lr)
            elif isinstance(module, Block):
                undecayed.update(module.undecayed())
        matrices = weight_matrices(self) if settings.name == "muon" else set()
        groups: dict[tuple[float, float, bool], list[nn.Parameter]] = {}
        for parameter in self.parameters():
            decay = 0.0 if parameter in undecayed else settings.weight_decay
            groups.setdefault((rates.get(parameter) or settings.lr, decay, parameter in matrices), []).append(parameter)

        listed = [{"params": group, "lr": lr, "weight_decay": decay} for (lr, decay, _), group in groups.items()]
        steps = self.steps_per_epoch * (self.trainer.max_epochs or 1)
        optimizer: torch.optim.Optimizer
        if settings.name == "muon":
            optimizer = Muon([group | {"orthogonal": key[2]} for group, key in zip(listed, groups, strict=True)])
            # Its steps keep their size however small the gradient is, so the rate starts low and ends with a long tail.
            end, warm_up = settings.final_lr_ratio, min(WARM_UP, steps / 10)
            parabola = torch.optim.lr_scheduler.LambdaLR(
                optimizer, lambda k: min((k + 1) / warm_up, end + (1 - end) * (1 - k / steps) ** 2)
            )
            return [optimizer], [{"scheduler": parabola, "interval": "step"}]
        if settings.name == "radam":
            optimizer = torch.optim.RAdam(listed, foreach=True)
        else:
            optimizer = torch.optim.Adam(listed, fused=True, decoupled_weight_decay=settings.name == "adamw")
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
            nn.utils.clip_grad_norm_(self._clipped, gradient_clip_val, foreach=True)
