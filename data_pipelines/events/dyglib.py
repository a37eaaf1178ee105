"""UCI, Enron and Wikipedia, split as in DyGLib (Yu et al., 2023)."""

import random
from dataclasses import replace

import numpy as np
import torch

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.events.split_log import SplitLog, numbered_log, split_log

UCI = RawFile(
    "ml_uci.csv",
    github_url("evaasun/STG", "5ab3729207e1906b9dbdf853cf4b431a23ab4460", "processed_data/uci/ml_uci.csv"),
    "5ba41c54e0f9fa1031924cf5ed34d6b3d5c38fd5468364a394900fb4474f302f",
)
ENRON = RawFile(
    "ml_enron.csv",
    github_url("ComplexData-MILA/TGX", "8076211960947d9ecb694cdd8d09f057474d2dfb", "data/ml_enron.csv"),
    "83777a7449e31ab486bb64242180a04beda61c23798b2fc1f6deea530fbd2cef",
)
WIKIPEDIA = RawFile(
    "ml_wikipedia.txt",
    github_url(
        "marwane-alilou/TemporalMotif-CTDG", "bedcf8dc5c4dfdc0b96e78f8fcb49bb473f6d25c", "Datasets/ml_wikipedia.txt"
    ),
    "53754d231cd9ecf7012b924ec9d6d85b1d1d9f1d93f2955aa8f58f67ca864b8f",
)
HIDDEN_SHARE, HIDING_SEED = 0.1, 2020


def uci() -> SplitLog:
    return _split(_read_csv(UCI))


def enron() -> SplitLog:
    return _split(_read_csv(ENRON))


def wikipedia() -> SplitLog:
    return _split(np.loadtxt(fetch("dyglib", [WIKIPEDIA]) / WIKIPEDIA.name))


def _read_csv(file: RawFile) -> np.ndarray:
    return np.loadtxt(fetch("dyglib", [file]) / file.name, delimiter=",", skiprows=1, usecols=(1, 2, 3))


def _split(table: np.ndarray) -> SplitLog:
    """``table`` has the columns source, target and seconds."""
    source, target = table[:, :2].T.astype(int)
    data = split_log(numbered_log(source, target, table[:, 2], table[:, :0]))
    later, numbers = data.log.step.numpy() > 0, np.union1d(source, target)
    # The published draw is from a Python set, so it depends on the order in which the set was built.
    active = list(set(source[later].tolist()).union(set(target[later].tolist())))
    hidden = random.Random(HIDING_SEED).sample(active, int(HIDDEN_SHARE * len(numbers)))
    return replace(data, hidden=torch.from_numpy(np.isin(numbers, hidden)), in_seconds=True, published=True)
