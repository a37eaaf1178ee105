"""Takes recordings that are handed in as PyG's ``Data``, whose ``x`` is ``[nodes, steps, channels]``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.pyg import Options
from data_pipelines.graphs.pyg_labels import graph_labels
from data_pipelines.graphs.quantities import wants_quantities
from data_pipelines.graphs.splits import places_in, stated_parts, strata
from data_pipelines.recordings.labelled import Listed
from data_pipelines.recordings.recording import Recording
from data_pipelines.tables.names import as_name

OF_THE_READINGS = ("x", "time", "node_names", "group")


def listed(members: Sequence[Any], options: Options) -> Listed:
    """Each has a ``y``, and all or none a ``group``."""
    recordings = from_pyg(members)
    y, classes = graph_labels(members, wants_quantities(options.regression, options.start), options.missing_labels)
    groups = [np.ravel(_on_cpu(data.group)) for data in members if getattr(data, "group", None) is not None]
    if groups and (len(groups) < len(members) or any(len(x) != 1 for x in groups)):
        raise DataError("Give every recording one group, a name or a number, or give none any.")
    stated = None
    if options.splits is not None:
        parts = stated_parts(strata(y), options.splits, options.split)
        stated = places_in({"val": torch.zeros(0, dtype=torch.long)} | parts, len(y))
    names = tuple(as_name(x.tolist()[0]) for x in groups) or None
    source = "The list of recordings"
    return Listed(
        recordings=recordings, y=y, source=source, classes=classes, groups=names, stated=stated, features=options
    )


def from_pyg(members: Sequence[Any]) -> list[Recording]:
    found = [_recording(data, f"Recording {place}") for place, data in enumerate(members)]
    if len({each.values.shape[2] for each in found}) != 1:
        raise DataError("There must be one recording at least, and all must have the same number of channels.")
    return found


def _on_cpu(x: Any) -> Any:
    return x.detach().cpu() if isinstance(x, Tensor) else x


def _recording(data: Any, name: str) -> Recording:
    own = data.to_dict() if hasattr(data, "to_dict") else getattr(data, "__dict__", {})
    x, times, nodes, _ = (_on_cpu(own.get(key)) for key in OF_THE_READINGS)
    if not isinstance(x, Tensor) or x.dim() != 3 or x.is_complex():
        found = list(x.shape) if isinstance(x, Tensor) else type(x).__name__
        raise DataError(f"{name}'s x must be a tensor of [nodes, steps, channels]; it is {found}.")
    x = x.to_dense()
    x = x if x.dtype == torch.float32 else x.double()
    if x.isinf().any() or x.isnan().all():
        raise DataError(f"{name}'s x must hold finite numbers, and NaN only where a reading is missing.")
    if times is not None:
        times = np.asarray(times)
        times = (times - times.flat[0]) / np.timedelta64(1, "s") if times.dtype.kind in "mM" and times.size else times
        is_usable = times.dtype.kind in "iuf" and times.shape == x.shape[1:2]
        if not (is_usable and np.isfinite(times).all() and (times[1:] > times[:-1]).all()):
            raise DataError(f"{name}'s time must be {x.shape[1]} rising numbers, one for each step.")
    if nodes is not None and not len(nodes := tuple(map(as_name, np.ravel(nodes).tolist()))) == len(set(nodes)) == len(
        x
    ):
        raise DataError(f"{name}'s node_names must be {len(x)} different names, one for each node.")
    return Recording(x.numpy(), {key: value for key, value in own.items() if key not in OF_THE_READINGS}, times, nodes)
