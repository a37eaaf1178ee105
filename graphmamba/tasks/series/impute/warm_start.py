"""Goes on from the model of ``init_from``. Its network is copied, and all that has a closed form is fitted anew."""

import pandas as pd
import torch

from graphmamba.errors import SettingError
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.inheritance import require_same_inputs


def with_inputs_of(old: ImputeMetadata, new: ImputeMetadata) -> ImputeMetadata:
    """The weights depend on the calendar, the seasons and the units of the known values, so those stay."""
    require_same_inputs(old, new)
    kept = "clock", "seasons", "known_mean", "known_deviation"
    return new.model_copy(update={key: getattr(old, key) for key in kept})


@torch.no_grad()
def copy_weights(old: Imputer, new: Imputer) -> None:
    """Nodes are matched by name. A new one starts with the embedding of an unfamiliar node, which is 0."""
    weights: dict[str, torch.Tensor] = dict(old.named_parameters())
    if old.rule is None:
        places = torch.from_numpy(pd.Index(old.metadata.nodes).get_indexer(pd.Index(new.metadata.nodes)))
        weights["node_embedding"] = old.node_embedding[places] * ((places >= 0) & old.sensors.familiar[places])[:, None]
    if {key: x.shape for key, x in weights.items()} != {key: x.shape for key, x in new.named_parameters()}:
        raise SettingError(
            "The model of init_from has another shape. Leave out the model.* and task.* settings that change it."
        )
    new.load_state_dict(weights, strict=False)
