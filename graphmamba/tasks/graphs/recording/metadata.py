"""What a saved model keeps of the recordings that it was trained on."""

import math
from typing import Any

from data_pipelines.graphs.split_record import SplitRecord
from data_pipelines.recordings.labelled import EdgeList, LabelledRecordings
from data_pipelines.recordings.scale import Scale
from graphmamba.tasks.graphs.metadata import StaticMetadata

MOST_STEPS = 64  # that a scan reads of a usual recording, unless task.patch says otherwise


class RecordingMetadata(StaticMetadata):
    """``in_channels`` counts the features that do not change in time, and ``patch`` the steps that make one cell."""

    several: bool
    scale: Scale
    unread: tuple[str, ...]
    edges: EdgeList | None
    group_split: SplitRecord
    patch: int


def usual_patch(data: LabelledRecordings, start: Any) -> int:
    """That of the model ``start``, or else what brings the median training recording to ``MOST_STEPS`` or fewer."""
    if start is not None:
        return start.metadata.patch
    return math.ceil(int(data.graphs.step_offsets.diff()[data.parts["train"]].median()) / MOST_STEPS)
