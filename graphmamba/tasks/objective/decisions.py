"""The majority rule, and what validation decides about a classifier: how far to trust it, and when to name a class."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.tasks.objective.classification import class_scores, flag_scores
from graphmamba.tasks.objective.outputs import AS_IT_IS, Serving
from graphmamba.tasks.training.task import Scores

RARE_BELOW = 0.25  # of the commonest class's labels
SHARES = (1.0, 0.9, 0.75, 0.5, 0.25, 0.1, 0.01)  # never 0, so that the network's ranking is kept
TRUSTED = 20  # validation labels of a class, at which they weigh as much as the probabilities
POWERS = torch.linspace(0, 1, 41)


def macro_f1(predicted: Tensor, truth: Tensor) -> float:
    """The mean F1 score of the classes that occur in either. A rare class counts as much as any other.

    ``truth`` is ``[rows, classes]``: flags, or probabilities for the expected score.
    """
    classes, truth = truth.shape[1], truth.double()
    hits = predicted.bincount(truth.gather(1, predicted[:, None])[:, 0], classes)
    return float((2 * hits / (predicted.bincount(minlength=classes) + truth.sum(0))).nanmean())


class Classes:
    """The labels ``y``: a class in each row, or ``[rows, classes]`` flags. ``parts`` holds rows or masks.

    Attributes:
        prior: Each class's share of the training labels.
        has_rare: Whether a class is so rare that accuracy would hardly notice its loss.
    """

    def __init__(self, y: Tensor, parts: Mapping[str, Tensor], classes: int) -> None:
        self.y, self.parts, self.are_flags = y, parts, y.dim() == 2
        seen = y[parts["train"]]
        counts = seen.sum(0) if self.are_flags else seen.bincount(minlength=classes)
        self.prior = (counts / len(seen)).clamp(0.5 / len(seen), 1 - 0.5 / len(seen))
        self._is_trained = counts > 0
        self.has_rare = not self.are_flags and bool(counts[counts > 0].min() < RARE_BELOW * counts.max())

    def scores(self, logits: Tensor, part: str, serving: Serving = AS_IT_IS) -> Scores:
        """``logits`` are blended already. With a rare class, ``macro_f1`` is among the scores."""
        y = self.y[self.parts[part]]
        if self.are_flags:
            return flag_scores(logits, y)
        predicted = serving.decided(logits)
        scores = class_scores(logits, y) | {"accuracy": int((predicted == y).sum()) / len(y)}
        return scores | ({"macro_f1": macro_f1(predicted, F.one_hot(y, len(self.prior)))} if self.has_rare else {})

    def references(self, part: str) -> dict[str, Scores]:
        """``majority`` gives every row the classes' shares in training, and so predicts the commonest."""
        logits = self.prior.logit() if self.are_flags else self.prior.log()
        return {"majority": self.scores(logits.expand(len(self.y[self.parts[part]]), -1), part)}

    def serving(self, logits: Tensor, monitor: str) -> Serving:
        """From the network's validation ``logits``. Under ``monitor="accuracy"``, the likeliest class is predicted."""
        if self.are_flags:
            return AS_IT_IS
        for_rare = self.has_rare and monitor != "accuracy"
        blend = self._blend(logits.float(), ["accuracy"] * (not for_rare) + ["loss"] * (monitor != "accuracy"))
        if not for_rare:
            return blend
        return blend.model_copy(update={"class_weights": self._class_weights(blend.blended(logits.float()))})

    def _blend(self, logits: Tensor, judged: Sequence[str]) -> Serving:
        """Draws the logits towards the majority rule's, if they lose to it in one of the ``judged`` scores."""
        classes, bias, y = len(self.prior), self.prior.log(), self.y[self.parts["val"]]

        def errors(logits: Tensor) -> dict[str, float]:
            return {"accuracy": int((logits.argmax(1) != y).sum()), "loss": float(F.cross_entropy(logits, y))}

        rule, found = errors(bias.expand_as(logits)), {x: errors(x * logits + (1 - x) * bias) for x in SHARES}
        losses = {share: sum(found[share][name] > rule[name] for name in judged) for share in SHARES}
        share = min(SHARES, key=lambda x: (losses[x], found[x]["loss"])) if losses[1] else 1
        if share == 1:
            return AS_IT_IS
        return Serving(rules=("majority",) * classes, share=(share,) * classes, bias=tuple(bias.tolist()))

    def _class_weights(self, logits: Tensor) -> tuple[float, ...] | None:
        """``prior ** -power``, from 0 for the best accuracy to 1 for the best mean recall, by the macro F1 score.

        A handful of rare labels would choose by luck, so the fewer they are, the more the probabilities stand in. Of
        powers that score alike within that luck, the middle one is taken if the classes lie clearly apart, and the
        more they overlap, the nearer to the one that finds most.
        """
        flags = F.one_hot(self.y[self.parts["val"]], len(self.prior)).float()
        fewest = float(flags.sum(0)[self._is_trained].min().clamp(min=1))
        truth = flags.lerp(logits.softmax(1), TRUSTED / (TRUSTED + fewest))
        rarity = (self.prior.max() / self.prior).where(self._is_trained, 1)
        found = torch.tensor([macro_f1((logits + x * rarity.log()).argmax(1), truth) for x in POWERS])
        best, majority = float(found.max()), macro_f1(self.prior.argmax().expand(len(truth)), truth)
        luck = max(min(best - majority, 1 - best), 0) / (2 * fewest**0.5)
        power = POWERS[found >= best - luck].quantile(min(1.5 - best, 1))
        return tuple((rarity**power).tolist()) if power > 0 else None


def serving_remarks(serving: Serving, names: Sequence[object]) -> list[str]:
    """Says what is served, for a run's summary. ``names`` are those of the classes or targets."""
    lines = []
    for name, rule, share in zip(names, serving.rules, serving.share, strict=False):
        which = f" for {name}" * (rule != "majority" and len(names) > 1)
        served = f"a blend of {share:.0%} network and {1 - share:.0%} {rule}" if share else rule
        lines += [f"The network lost to a baseline on validation{which}, so the model serves {served}."] * (share < 1)
    if (weights := serving.class_weights) is not None:
        rarest = max(range(len(weights)), key=weights.__getitem__)
        lines.append(
            f"{names[rarest]} is rare, so it is predicted from a probability of {1 / (1 + weights[rarest]):.3g}, "
            "chosen on validation for the best macro_f1."
            if len(weights) == 2
            else "Rare classes are predicted at lower probabilities, chosen on validation for the best macro_f1."
        )
    return list(dict.fromkeys(lines))
