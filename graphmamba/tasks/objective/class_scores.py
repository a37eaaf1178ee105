"""Scores of predicted classes and flags."""

import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_average_precision


def class_scores(logits: Tensor, y: Tensor) -> dict[str, float]:
    """For ``[rows, classes]`` logits and one class in each row. ``auroc`` needs two classes, both present."""
    logits = logits.float()
    scores = {"accuracy": accuracy(logits.argmax(1), y), "loss": float(F.cross_entropy(logits, y))}
    if logits.shape[1] == 2 and y.min() < y.max():
        scores["auroc"] = float(binary_auroc(logits.double().softmax(1)[:, 1], y, validate_args=False))
    return scores


def flag_scores(logits: Tensor, y: Tensor) -> dict[str, float]:
    """For ``[rows, flags]`` logits and flags: the means over those flags that are both set and unset somewhere."""
    logits = logits.float()
    varied = [k for k in range(y.shape[1]) if 0 < y[:, k].sum() < len(y)]
    # Ranks in place of probabilities, because a sigmoid would tie all the large logits.
    ranks = [(logits[:, k].unique(return_inverse=True)[1].double() / len(y), y[:, k].long()) for k in varied]
    scores = {
        name: sum(float(score(*pair, validate_args=False)) for pair in ranks) / max(len(ranks), 1)
        for name, score in (("auroc", binary_auroc), ("average_precision", binary_average_precision))
    }
    return scores | {"loss": float(F.binary_cross_entropy_with_logits(logits, y.float()))}


def accuracy(predicted: Tensor, y: Tensor) -> float:
    return int((predicted == y).sum()) / len(y)


def macro_f1(predicted: Tensor, truth: Tensor) -> float:
    """The mean F1 score of the classes that occur in either. A rare class counts as much as any other.

    ``truth`` is ``[rows, classes]``: flags, or probabilities for the expected score.
    """
    classes, truth = truth.shape[1], truth.double()
    hits = predicted.bincount(truth.gather(1, predicted[:, None])[:, 0], classes)
    return float((2 * hits / (predicted.bincount(minlength=classes) + truth.sum(0))).nanmean())
