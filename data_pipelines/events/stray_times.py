"""Finds the few times that lie far from all others, as when 2025 is typed 2205."""

import numpy as np


def few_of(count: int) -> int:
    """How many of ``count`` rows can be mistakes. More are taken for a real pause."""
    return max(3, count // 100)


def usual_span(time: np.ndarray) -> tuple[float, float]:
    """The first and the last of the sorted times, without a few at either end that lie beyond a long gap.

    A gap is long if it exceeds the time that all the other rows cover.
    """
    few, gaps = min(few_of(len(time)), len(time) // 10), np.diff(time)
    last = len(time) - 1
    starts = [k + 1 for k in range(few) if gaps[k] > time[last - few] - time[k + 1] > 0]
    ends = [k for k in range(last - few, last) if gaps[k] > time[k] - time[few] > 0]
    return float(time[max(starts, default=0)]), float(time[min(ends, default=last)])


def after_long_gaps(time: np.ndarray, span: tuple[float, float], reached: float | None) -> np.ndarray:
    """The positions of the sorted times that follow a gap longer than the whole history before it.

    That history includes ``span``, the time that training covered. ``reached`` is where earlier rows ended, if any.
    """
    previous = np.maximum(np.append(time[0] if reached is None else reached, time[:-1]), span[1])
    return np.flatnonzero(time - previous > previous - span[0])


def last_certain(time: np.ndarray, pause: float) -> float:
    """The last of the sorted times, or the one before a ``pause`` that only a few follow, which may be mistyped."""
    tail = time[-1 - few_of(len(time)) :]
    return float(tail[np.append(np.diff(tail) > pause, True).argmax()])
