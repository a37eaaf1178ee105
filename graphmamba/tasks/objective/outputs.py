"""Whether labels are classes or quantities, and how a model's outputs become a table in either case."""

from collections.abc import Callable, Sequence
from typing import Literal

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.influence import softly_bounded
from graphmamba.tasks.serving.tables import class_table, numbered
from graphmamba.validation import Settings

Objective = Literal["classification", "regression"] | None
RegressionScore = Literal["mae", "rmse", "r2"]


class Target(Settings):
    """A quantity that a model predicts as ``(value − mean) / deviation``. One that was never negative stays so.

    Attributes:
        linear: Where a few labels of training lay far from the rest, the range of the rest, in deviations. Beyond it
            the model works on the scale of ``softly_bounded``, on which it can reach them.
        extremes: The ends of those labels on that scale. Past them, outputs grow linearly again.
    """

    name: str
    mean: float
    deviation: float
    non_negative: bool
    linear: tuple[float, float] | None = None
    extremes: tuple[float, float] | None = None

    def as_output(self, values: Tensor) -> Tensor:
        z = (values - self.mean) / self.deviation
        return z if self.linear is None else softly_bounded(z, *self.linear)

    def as_value(self, outputs: Tensor) -> Tensor:
        """The inverse of ``as_output``, in float64."""
        z = outputs.double()
        if self.linear is not None and self.extremes is not None:
            excess = z.clamp(*self.extremes) - z.clamp(*self.linear)
            z = z + excess.sinh() - excess
        return z * self.deviation + self.mean


class Serving(Settings):
    """What validation chose to do with a network's outputs. By default they are served as they are.

    Each output becomes ``share·output + (1 − share)·(bias + features·weights)``.

    Attributes:
        rules: The name of the baseline that each output is blended with.
        weights: ``[outputs][features]``, if a baseline is a ridge regression.
        class_weights: The predicted class has the largest probability times this. Probabilities are left as they are.
    """

    rules: tuple[str, ...] = ()
    share: tuple[float, ...] = ()
    bias: tuple[float, ...] = ()
    weights: tuple[tuple[float, ...], ...] | None = None
    class_weights: tuple[float, ...] | None = None

    def blended(self, outputs: Tensor, features: Callable[[], Tensor] | None = None) -> Tensor:
        """``features`` gives the ``[rows, features]`` that the ridge regression reads. It is called only for that."""
        if not self.rules:
            return outputs
        outputs = outputs.float()
        share, baseline = outputs.new_tensor([self.share, self.bias])
        if self.weights is not None:
            assert features is not None
            x = features().to(outputs.device).double()
            baseline = (x @ x.new_tensor(self.weights).T + x.new_tensor(self.bias)).float()
        return share * outputs + (1 - share) * baseline

    def decided(self, logits: Tensor) -> Tensor:
        """The class of each row."""
        if self.class_weights is None:
            return logits.argmax(1)
        return (logits.float() + torch.tensor(self.class_weights, device=logits.device).log()).argmax(1)


AS_IT_IS = Serving()


def in_units(outputs: Tensor, targets: Sequence[Target]) -> Tensor:
    """``[rows, targets]`` in float64, on the CPU."""
    values = (x.as_value(column) for x, column in zip(targets, outputs.cpu().T, strict=True))
    return torch.stack([y.clamp(min=0) if x.non_negative else y for x, y in zip(targets, values, strict=True)], 1)


def label_table(
    nodes: pd.Index,
    outputs: Tensor,
    classes: Sequence[object] | None,
    targets: Sequence[Target] | None,
    serving: Serving = AS_IT_IS,
) -> pd.DataFrame:
    """Classes with their probabilities, or ``prediction``, or for several targets ``prediction_<name>``.

    ``outputs`` are blended already.
    """
    if targets is None:
        decided = pd.Index(classes or range(outputs.shape[1]))[serving.decided(outputs).cpu().numpy()]
        return class_table(nodes, outputs.softmax(1), classes).assign(prediction=decided)
    values = in_units(outputs, targets)
    if len(targets) == 1:
        return pd.DataFrame({"node": nodes, "prediction": values[:, 0].numpy()})
    return pd.DataFrame({"node": nodes} | numbered("prediction", values, [target.name for target in targets]))
