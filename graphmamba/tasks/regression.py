"""The loss, the scores and the baselines of ``task.objective=regression``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.devices import sent
from data_pipelines.errors import DataError, and_more
from data_pipelines.series.faults import is_far, ordinary_range
from data_pipelines.tables.table import quote
from graphmamba.errors import SettingError
from graphmamba.models.ridge import Ridge
from graphmamba.tasks.class_counts import ReportsClasses
from graphmamba.tasks.objective import Target, in_units
from graphmamba.tasks.training import Scores

SQUARED_UP_TO = 3  # standard deviations; beyond it the loss is linear, so that one wild label cannot steer training
LARGEST = 1e6  # standard deviations that a label counts for in the loss
RIDGE_FEATURES = 1024  # more are projected at random onto so many


class Regression:
    """The labels ``y`` ``[rows, targets]``, in float64 and NaN where unknown.

    Args:
        y: The labels.
        parts: The rows of ``train``, ``val`` and ``test``.
        names: Those of the targets.
        describe: Names a row, for a warning.
        earlier: The targets of a model that training starts from. If they have these names, their scaling is kept.
    """

    def __init__(
        self,
        y: Tensor,
        parts: Mapping[str, Tensor],
        names: Sequence[object] | None,
        describe: Callable[[int], str],
        earlier: Sequence[Target] | None = None,
    ) -> None:
        if y.dtype != torch.float64 or names is None:
            raise SettingError("task.objective=regression needs your own labels. Those of this data set are classes.")
        self.y, self.parts, self._describe = y, parts, describe
        self.counts = {
            str(name): {part: int((~y[rows, k].isnan()).sum()) for part, rows in parts.items()}
            for k, name in enumerate(names)
        }
        for name, counts in self.counts.items():
            if empty := [part for part, count in counts.items() if not count]:
                raise DataError(f"The {empty[0]} part has no label for {quote(name)}. Add some, or leave it out.")
        self._wild = is_far(y, ordinary_range(y[parts["train"]][:, None])[:, 0])
        usual = y.masked_fill(self._wild, torch.nan)[parts["train"]]
        self.targets = tuple(map(_target, self.counts, usual.T))
        if earlier is not None and [target.name for target in earlier] == list(self.counts):
            self.targets = tuple(
                then.model_copy(update={"non_negative": now.non_negative})
                for then, now in zip(earlier, self.targets, strict=True)
            )
        mean, deviation = y.new_tensor([[target.mean, target.deviation] for target in self.targets]).T
        self.scaled = ((y - mean) / deviation).clamp(-LARGEST, LARGEST).float()

    def require_for(self, metric: str) -> None:
        if metric == "r2" and "r2" not in self.scores(torch.zeros_like(self.scaled[self.parts["val"]]), "val"):
            raise DataError("task.select_by=r2 needs validation labels that vary. Use task.select_by=mae.")

    def loss(self, outputs: Tensor, rows: Tensor | slice) -> Tensor:
        known = ~self.scaled[rows].isnan().flatten()
        places, y = sent((known.nonzero()[:, 0], self.scaled[rows].flatten()[known]), outputs.device)
        return F.huber_loss(outputs.float().flatten()[places], y, "sum", SQUARED_UP_TO) / max(len(y), 1)

    def terms(self, rows: Tensor | slice) -> Tensor:
        """How many labels ``loss`` averages over."""
        return (~self.scaled[rows].isnan()).sum()

    def scores(self, outputs: Tensor, part: str) -> Scores:
        """Means over the targets, and each target's own if there are several. ``r2`` needs labels that vary."""
        y = self.y[self.parts[part]]
        errors = in_units(outputs, self.targets) - y
        errors = errors.nan_to_num(torch.inf).where(~y.isnan(), torch.nan)  # so that no failed output is passed over
        mse, variance = errors.square().nanmean(0), (y - y.nanmean(0)).square().nanmean(0)
        found = {"mae": errors.abs().nanmean(0), "rmse": mse.sqrt()}
        found |= {"r2": 1 - mse / variance} if variance.all() else {}
        scores = {score: float(values.mean()) for score, values in found.items()}
        for score, values in found.items() if len(self.targets) > 1 else ():
            scores |= {f"{score}_{name}": float(x) for name, x in zip(self.counts, values, strict=True)}
        return scores | {"loss": float(self.loss(outputs, self.parts[part]))}

    def references(self, features: Tensor, part: str) -> dict[str, Scores]:
        """The training mean, and a ridge regression on ``features`` ``[rows, channels]``."""
        x = features.float()
        if x.shape[1] > RIDGE_FEATURES:
            x = x @ torch.randn(x.shape[1], RIDGE_FEATURES, generator=torch.Generator().manual_seed(0))
        deviation, mean = torch.std_mean(x[self.parts["train"]], 0, correction=0)
        x, y = (x - mean) / deviation.where(deviation > 1e-6, 1), self.scaled.masked_fill(self._wild, torch.nan)
        rows, fitted = self.parts[part], []
        for target in y.split(1, 1):  # each gets a penalty of its own
            ridge = Ridge(x.shape[1], 1)
            ridge.fit(*([(x[self.parts[name]], target[self.parts[name]])] for name in ("train", "val")))
            fitted.append(ridge(x[rows]))
        mean_label = y[self.parts["train"]].nanmean(0).expand_as(y[rows])
        return {"mean": self.scores(mean_label, part), "ridge": self.scores(torch.cat(fitted, 1), part)}

    def warnings(self) -> list[str]:
        if not len(places := self._wild.nonzero()):
            return []
        row, column = places[0].tolist()
        return [
            f"{self._describe(row)} has the label {float(self.y[row, column]):.10g} for "
            f"{quote(self.targets[column].name)}, far outside the usual ones of training{and_more(len(places))}. It "
            "counts in the scores. If it is a mistake or marks a gap, correct it or leave it empty."
        ]


def _target(name: str, values: Tensor) -> Target:
    values = values[~values.isnan()]
    deviation = float(values.std(correction=0)) if values.min() < values.max() else 1.0
    return Target(name=name, mean=float(values.mean()), deviation=deviation, non_negative=bool(values.min() >= 0))


class ReportsLabels(ReportsClasses):
    """``ReportsClasses`` for a task that sets either ``class_counts`` or ``regression``."""

    regression: Regression | None = None

    def described(self) -> dict[str, Any]:
        return super().described() if self.regression is None else {"targets": self.regression.counts}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        if self.regression is None:
            return super().remarks(metrics)
        several = len(self.regression.targets) > 1
        return ["Scores are means over the targets. metrics.json has those of each."] * several

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) if self.regression is None else self.regression.warnings()
