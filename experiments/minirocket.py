"""MiniRocket (Dempster et al., 2021) on arrays that ``experiments.recordings`` has saved. It prints its scores as JSON.

It needs only aeon, which pins an older Numba than this package is tested with, so give it its own environment.
"""

import json
import sys

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

FILLINGS = ("zeros", "last", "stretched")


def equal_lengths(x: np.ndarray, lengths: np.ndarray, filling: str) -> np.ndarray:
    """MiniRocket takes one length and no gaps. ``x`` is ``[recordings, channels, steps]``, padded with NaN."""
    out, steps = np.zeros(x.shape), np.arange(x.shape[2])
    for recording, channel in np.argwhere(~np.isnan(x).all(2)):
        known, last = np.flatnonzero(~np.isnan(x[recording, channel])), lengths[recording] - 1
        at = np.linspace(0, last, len(steps)) if filling == "stretched" else steps
        line = np.interp(at, known, x[recording, channel, known])
        out[recording, channel] = np.where((steps > last) & (filling == "zeros"), 0, line)
    return out


def main(path: str, seed: int) -> None:
    """Validation picks the filling. The model is then fitted again with the validation part, which it does not need."""
    data = np.load(path)
    y, train, val, test = (data[key] for key in ("y", "train", "val", "test"))
    tried = []
    for filling in FILLINGS:
        x = equal_lengths(data["x"], data["lengths"], filling)
        model = MiniRocketClassifier(random_state=seed).fit(x[train], y[train])
        tried.append((model.score(x[val], y[val]), x, model))
    score, x, model = max(tried, key=lambda each: each[0])
    both = np.concatenate([train, val])
    again = MiniRocketClassifier(random_state=seed).fit(x[both], y[both])
    scores = {"minirocket": (score, model.score(x[test], y[test]))}
    print(json.dumps(scores | {"minirocket with val": (None, again.score(x[test], y[test]))}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
