"""The link data sets of the Temporal Graph Benchmark (Huang et al., 2023), through its own package."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from data_pipelines.errors import DataError
from data_pipelines.events.split_log import SplitLog, numbered_log, split_log

Name = Literal["tgbl-wiki", "tgbl-review", "tgbl-coin", "tgbl-comment", "tgbl-flight"]


def tgb(benchmark: Name, edge_features: bool = True) -> SplitLog:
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
    log = numbered_log(source, target, time, features if edge_features else features[:, :0])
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
