"""Classification and regression of whole recordings."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import listed
from data_pipelines.recordings.collection import RecordingBatch
from data_pipelines.recordings.labelled import LabelledRecordings
from graphmamba.tasks.graphs.recording.metadata import RecordingMetadata, usual_patch
from graphmamba.tasks.graphs.recording.model import BATCH_CELLS, RecordingClassifier
from graphmamba.tasks.graphs.training import CollectionTask
from graphmamba.tasks.training.task import Setup

FEWEST = 4  # recordings of a batch, however large they are, since it is normalised


class RecordingTask(CollectionTask):
    model: RecordingClassifier

    def __init__(self, data: LabelledRecordings, setup: Setup) -> None:
        super().__init__(data, setup)
        settings, patch = setup.task, setup.task.patch or usual_patch(data, setup.init_from)
        metadata = RecordingMetadata.of(data, self.objective.targets, patch=patch)
        self.model, self.graphs = RecordingClassifier(metadata, settings, setup.model), data.graphs
        self.start_at_the_prior(self.model.readout[-1])
        self.model.mute(*data.graphs.are_complete_and_even(data.parts["train"]))
        cells = data.graphs.cell_counts(patch)[data.parts["train"]]
        fitting = min(math.ceil(int(cells.sum()) / BATCH_CELLS), len(cells) // FEWEST)
        self.steps_per_epoch = max(self.steps_per_epoch, fitting)

    def inputs(self, members: Tensor) -> RecordingBatch:
        """The recordings at these positions in ``data``, as ``model`` takes them. It moves them to its device.

        Training cuts the patches at random places, so that a long recording is not learned by heart.
        """
        patch = self.model.metadata.patch
        return self.graphs.patches(members, patch, int(torch.randint(patch, ())) if self.training else 0)

    def own_split(self) -> list[Any]:
        return list(self.data.parts.values())

    def scored_on(self) -> list[Any]:
        return [self.data.y, "recording", *self.own_split()]

    def label_groups(self) -> Tensor | None:
        groups = self.data.groups
        return None if groups is None else torch.from_numpy(np.unique(groups, return_inverse=True)[1])

    def ridge_features(self) -> Tensor:
        return self.graphs.summaries()

    def probe(self) -> None:
        self.model(self.inputs(self.data.parts["val"][:FEWEST]))

    def described(self) -> dict[str, Any]:
        if (groups := self.data.groups) is None:
            return super().described()
        members = {part: sorted({groups[row] for row in rows.tolist()}) for part, rows in self.data.parts.items()}
        return super().described() | {"groups": members}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        scale, patch = self.model.metadata.scale, self.model.metadata.patch
        nodes = f"{len(scale.nodes):,} nodes are known by name" if scale.nodes else "The nodes' names are not read"
        lines = [f"{nodes} (dataset.node_identity)." + f" A cell holds {patch} steps (task.patch)." * (patch > 1)]
        if scale.variables and len(scale.variables) > 1:
            lines += [f"The readings are {listed(scale.variables)}."]
        if groups := metrics.get("groups"):
            lines += [f"Groups (train/val/test): {'/'.join(str(len(x)) for x in groups.values())}."]
        return lines + super().remarks(metrics)
