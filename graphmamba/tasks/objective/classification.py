"""Scores of predicted classes."""

import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_average_precision

from graphmamba.errors import SettingError
from graphmamba.tasks.metrics import REGRESSION
from graphmamba.tasks.training.task import Scores


def class_scores(logits: Tensor, y: Tensor) -> Scores:
    """For ``[rows, classes]`` logits and one class in each row. ``auroc`` needs two classes, both present."""
    logits = logits.float()
    scores = {"accuracy": int((logits.argmax(1) == y).sum()) / len(y), "loss": float(F.cross_entropy(logits, y))}
    if logits.shape[1] == 2 and y.min() < y.max():
        scores["auroc"] = float(binary_auroc(logits.double().softmax(1)[:, 1], y, validate_args=False))
    return scores


def flag_scores(logits: Tensor, y: Tensor) -> Scores:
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


def rare_class_scores(log_probabilities: Tensor, y: Tensor, rare: Tensor) -> Scores:
    """``class_scores``, and the average precision of the classes that are marked as ``rare``."""
    flags = F.one_hot(y, len(rare))[:, rare]
    of_rare = flag_scores(log_probabilities[:, rare], flags)
    return of_rare | class_scores(log_probabilities, y) | {"share_rare": float(flags.sum() / len(y))}


def check_monitor(name: str, num_classes: int, several: bool = False) -> None:
    scores = ("auroc", "average_precision") if several else ("accuracy", *["auroc"] * (num_classes == 2))
    if name not in (*scores, "loss"):
        if name in (metric.name for metric in REGRESSION):
            raise SettingError(f"task.select_by={name} needs task.objective=regression.")
        if name == "auroc":
            raise SettingError(f"task.select_by=auroc needs two classes, and the data have {num_classes}.")
        raise SettingError(f"task.select_by={name} does not suit these labels. Choose from: {', '.join(scores)}, loss.")
