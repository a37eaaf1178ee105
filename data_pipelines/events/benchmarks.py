"""CollegeMsg (Panzarasa et al., 2009) and Bitcoin-OTC (Kumar et al., 2016)."""

import numpy as np
import torch

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.events.labels import Labelled
from data_pipelines.events.log import EventLog, Rows, new_log
from data_pipelines.events.tally import Tally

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


def _rows(name: str, table: np.ndarray, features: dict[str, np.ndarray]) -> Rows:
    """``table`` has the source first, then the target, and the Unix time last."""
    source, target = table[:, :2].T.astype(int)
    names = list(map(str, range(max(source.max(), target.max()) + 1)))
    values = np.array([*features.values()], np.float32).reshape(len(features), len(table)).T
    return Rows(name, source, names, target, names, table[:, -1], True, values, tuple(features))


def collegemsg(period: str | None = "7d", count: int | None = None) -> EventLog:
    table = np.loadtxt(fetch("collegemsg", [COLLEGEMSG]) / COLLEGEMSG.name)
    return new_log(_rows("CollegeMsg", table, {}), period, count)


def bitcoin_otc(period: str | None = "7d", count: int | None = None) -> EventLog:
    table = np.loadtxt(fetch("bitcoinotc/raw", [BITCOIN_OTC]) / BITCOIN_OTC.name, delimiter=",")
    return new_log(_rows("Bitcoin-OTC", table, {"rating": table[:, 2], "negative": table[:, 2] < 0}), period, count)


def bitcoin_otc_distrust(period: str | None = "7d", count: int | None = None) -> Labelled:
    """Whether a user who is rated in a week gets a negative rating in it. The rule is their share of those so far."""
    log = bitcoin_otc(period, count)
    rated, negative, nodes = log.ends[1], log.features[:, 1], len(log.nodes)
    keys, owner = (log.step * nodes + rated).unique(return_inverse=True)
    y = torch.zeros(len(keys)).scatter_reduce(0, owner, negative, "amax").long()
    node, step = keys % nodes, keys // nodes
    ratings = Tally(rated, log.step, torch.stack([1 - negative, negative], 1), torch.ones(2)).before(node, step)[0]
    share = ratings[:, 1] / ratings.sum(1).clamp(min=1)
    rule = "negative_share", torch.stack([1 - share, share], 1)
    return Labelled(log, node, step, y, ("trusted", "distrusted"), rule)
