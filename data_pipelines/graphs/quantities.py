"""Tells quantities from the numbers of classes, where the user has not said which the labels are."""

import numpy as np

from data_pipelines.graphs.encoding import Trained

MAX_CLASSES = 1000
FEW, MANY = 12, 20  # distinct values
RARE = 5  # labels with one value
SHORTEST_HUMP = 7  # distinct values


def wants_quantities(regression: bool | None, start: Trained | None) -> bool | None:
    """Unless the user says otherwise, labels are what they were to the model that training starts from."""
    return start.targets is not None if regression is None and start is not None else regression


def are_quantities(labels: np.ndarray) -> bool:
    """Whether numbers, NaN where unknown, are prices, ages or counts, and no codes.

    They are if they have fractions, seldom repeat, fill a long range that does not start at 0 or 1, or rise to one
    peak and thin out beyond it. Two values are always classes.
    """
    values, counts = np.unique(labels[~np.isnan(labels)], return_counts=True)
    if len(values) <= 2:
        return False
    if (values % 1).any() or len(values) > MAX_CLASSES:
        return True
    steps = np.diff(values)
    is_dense = np.median(steps) == steps.min()
    if is_dense and len(values) >= SHORTEST_HUMP and _is_hump(counts):
        return True
    if len(values) <= FEW:
        return False
    if values[0] in (0, 1) and steps.max() == 1:
        return bool(np.median(counts) < 2)
    return bool(np.median(counts) < RARE or (is_dense and len(values) > MANY and values[0] not in (0, 1)))


def _is_hump(counts: np.ndarray) -> bool:
    """Counts that only fall are no hump, because classes are often numbered by their size."""
    peak = int(counts.argmax())
    against = np.diff(counts) * np.where(np.arange(len(counts) - 1) < peak, -1, 1)
    noise = 3 * np.sqrt(counts[1:] + counts[:-1])
    return bool(peak > 0 and 10 * counts[-1] <= counts[peak] and (against <= noise).all())
