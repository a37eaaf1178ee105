"""Public sets of recordings."""

from pathlib import Path

import numpy as np
import torch

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.recordings.labelled import Listed
from data_pipelines.recordings.recording import Recording

VOWELS = [
    RawFile(name, github_url("aeon-toolkit/aeon", "v1.6.0", f"aeon/datasets/data/JapaneseVowels/{name}"), sha256)
    for name, sha256 in {
        "JapaneseVowels_TRAIN.ts": "68a430eabd919cc77f40b1f5f3bc0dcafacc1486bca9260785aeb7d262cc78cd",
        "JapaneseVowels_TEST.ts": "b3d41d6a0ca3bcad3afb9ca7d4365382aa51341e2e58bae2a574babdda5b9462",
    }.items()
]


def japanese_vowels() -> Listed:
    """Which of nine men says "ae" (Kudo et al., 1999), with the published split.

    A node is one of 12 cepstrum coefficients. The data have no graph, so each is joined to those of the next orders.
    """
    folder = fetch("japanese_vowels", VOWELS)
    train, test = (_cases(folder / file.name) for file in VOWELS)
    lower = torch.arange(len(train[0][0]) - 1)
    chain = torch.stack([torch.cat([lower, lower + 1]), torch.cat([lower + 1, lower])])
    classes, y = np.unique([label for _, label in train + test], return_inverse=True)
    return Listed(
        recordings=[Recording(values[..., None], {"edge_index": chain}) for values, _ in train + test],
        y=torch.from_numpy(y),
        source="dataset=japanese_vowels",
        classes=tuple(classes.tolist()),
        stated=torch.tensor([0] * len(train) + [2] * len(test)),
    )


def _cases(path: Path) -> list[tuple[np.ndarray, int]]:
    """Below ``@data``, a line of a ``.ts`` file holds each channel's steps and then the label, set apart by colons."""
    lines = (line.split(":") for line in path.read_text(encoding="utf-8").partition("@data")[2].split())
    return [(np.array([x.split(",") for x in channels], np.float64), int(label)) for *channels, label in lines]
