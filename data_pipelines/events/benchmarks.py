"""Published logs, each as its protocol reads it.

CollegeMsg is from Panzarasa et al. (2009), and Bitcoin-OTC from Kumar et al. (2016). UCI, Enron and Wikipedia are split
as in DyGLib (Yu et al., 2023). The Temporal Graph Benchmark (Huang et al., 2023) is read through its own package.
"""

import random
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.errors import DataError
from data_pipelines.events.labels import EventLabels, NodeLabels
from data_pipelines.events.log import MAX_EVENTS, UNCUT, EventLog, EventRows, Nodes, new_log, numbers_as_names
from data_pipelines.events.splits import SplitLog, split_log
from data_pipelines.events.times import TimeAxis, TimeStyle

COLLEGEMSG = RawFile(
    "CollegeMsg.txt",
    github_url("wyd1502/DGNN", "7eca3e8e901a5902cd790b575d9eb899dfd12841", "data/CollegeMsg.txt"),
    "e00ba2415373dee52c00616065bcceaa4750e78de60d1855c76470600f10740f",
)
BITCOIN_OTC = RawFile(
    "soc-sign-bitcoinotc.csv",
    github_url(
        "yuetan031/TADDY_pytorch", "dfe15ddbbc179ed0ca9a96482fe1696dfbcb5bcd", "data/raw/soc-sign-bitcoinotc.csv"
    ),
    "76bd9d8f1d3ff9a1813d9fc8e6902a0ee4d0a2f8c1003842dbc9ec79149ab60c",
)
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
TGBName = Literal["tgbl-wiki", "tgbl-review", "tgbl-coin", "tgbl-comment", "tgbl-flight"]


def _rows(name: str, table: np.ndarray, **features: np.ndarray) -> EventRows:
    """``table`` has the source first, then the target, and the Unix time last."""
    ends = numbers_as_names(table[:, :2].T.astype(int))
    values = np.array([*features.values()], np.float32).reshape(len(features), len(table)).T
    return EventRows(name, *ends, table[:, -1], TimeStyle(True), values, tuple(features))


def collegemsg(period: str | None = "7d", count: int | None = None) -> EventLog:
    return new_log(_rows("CollegeMsg", np.loadtxt(fetch("collegemsg", [COLLEGEMSG]) / COLLEGEMSG.name)), period, count)


def bitcoin_otc(period: str | None = "7d", count: int | None = None) -> EventLog:
    table = np.loadtxt(fetch("bitcoinotc/raw", [BITCOIN_OTC]) / BITCOIN_OTC.name, delimiter=",")
    return new_log(_rows("Bitcoin-OTC", table, rating=table[:, 2], negative=table[:, 2] < 0), period, count)


def bitcoin_otc_distrust(period: str | None = "7d", count: int | None = None) -> NodeLabels | EventLabels:
    """Whether a user who is rated in a snapshot gets a negative rating in it, or without snapshots whether a rating is.

    The rating itself is no feature of its own label.
    """
    is_uncut, classes = period is None and count is None, ("trusted", "distrusted")
    log = bitcoin_otc(*UNCUT) if is_uncut else bitcoin_otc(period, count)
    negative, nodes = log.features[:, log.columns.index("negative")].long(), len(log.nodes)
    if is_uncut:
        return EventLabels(split_log(log), torch.arange(len(negative)), negative, classes, own_features=False)
    keys, owner = (log.step * nodes + log.ends[1]).unique(return_inverse=True)
    y = torch.zeros_like(keys).scatter_reduce(0, owner, negative, "amax")
    return NodeLabels(log, keys % nodes, keys // nodes, y, classes)


def dyglib(file: RawFile) -> SplitLog:
    """``UCI``, ``ENRON`` or ``WIKIPEDIA``, with a tenth of the nodes hidden from training."""
    path = fetch("dyglib", [file]) / file.name
    table = np.loadtxt(path) if file is WIKIPEDIA else np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    source, target = table[:, :2].T.astype(int)
    data = split_log(_numbered_log(source, target, table[:, 2], table[:, :0]))
    later, numbers = data.log.step.numpy() > 0, np.union1d(source, target)
    # The published draw is from a Python set, so it depends on the order in which the set was built.
    active = list(set(source[later].tolist()).union(set(target[later].tolist())))
    hidden = random.Random(HIDING_SEED).sample(active, int(HIDDEN_SHARE * len(numbers)))
    return replace(data, hidden=torch.from_numpy(np.isin(numbers, hidden)), in_seconds=True, published=True)


def tgb(benchmark: TGBName, edge_features: bool = True) -> SplitLog:
    """With TGB's split and its negatives. The package downloads the files into its own folder."""
    try:
        from tgb.linkproppred.dataset import LinkPropPredDataset
    except ImportError as error:
        raise DataError("dataset=tgb needs TGB's package: pip install py-tgb") from error
    dataset = LinkPropPredDataset(name=benchmark)
    source, target, time, features = (
        dataset.full_data[key] for key in ("sources", "destinations", "timestamps", "edge_feat")
    )
    features = features.reshape(len(time), -1)
    log = _numbered_log(source, target, time, features if edge_features else features[:, :0])
    data = split_log(log, [time[mask].max() for mask in (dataset.train_mask, dataset.val_mask)])

    dataset.load_val_ns()
    dataset.load_test_ns()
    numbers, negatives = np.union1d(source, target), []
    for part in ("val", "test"):
        for row in data.rows(part):
            event = (column[row : row + 1] for column in (source, target, time))
            (listed,) = dataset.negative_sampler.query_batch(*event, split_mode=part)
            negatives.append(np.stack([np.full(len(listed), row), np.searchsorted(numbers, listed)]))
    return replace(data, in_seconds=True, published=True, negatives=torch.from_numpy(np.concatenate(negatives, 1)))


def _numbered_log(source: np.ndarray, target: np.ndarray, time: np.ndarray, features: np.ndarray) -> EventLog:
    """The events in the order given, with the nodes in the order of their numbers, as the protocols need.

    It is bipartite if no number is both a source and a target.
    """
    numbers, ends = np.unique(np.stack([source, target]), return_inverse=True)
    is_target = np.isin(numbers, target)
    nodes = Nodes(tuple(map(str, numbers)), None if is_target[ends[0]].any() else torch.from_numpy(is_target))
    span, zeros, rows = (float(time[0]), float(time[-1])), torch.zeros(len(time)), np.arange(len(time))
    axis = TimeAxis(False, origin=span[0], period=None, count=MAX_EVENTS, span=span)
    columns = tuple(f"msg_{channel}" for channel in range(features.shape[1]))
    times, values = (torch.tensor(x, dtype=torch.float64) for x in (time, features))
    return EventLog(torch.from_numpy(ends), times, zeros.long(), zeros, values, columns, nodes, axis, rows)
