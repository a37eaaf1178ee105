"""Draws training batches: it hides readings, and cuts windows from what the model then sees."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor

from data_pipelines.series.gaps import GapShapes
from graphmamba.tasks.series.impute.cues import cues_of
from graphmamba.tasks.series.impute.estimates import CHUNK_CELLS
from graphmamba.tasks.series.impute.model import Batch, Imputer
from graphmamba.tasks.series.impute.peers import fold_of
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.sensors import Sensors
from graphmamba.tasks.training.parts import Part

SILENT, UNSENSED, NEW = 0.01, 0.025, 0.01  # of the nodes: without readings; those and unfamiliar; only unfamiliar
MIN_WINDOWS = 8  # in the stretch of a wide series whose cues are computed at once


class Sampler:
    """Computing the cues costs about as much as training on them, so one draw of gaps serves many batches."""

    def __init__(self, model: Imputer, readings: Readings, sensors: Sensors, shapes: GapShapes) -> None:
        self.readings, self.sensors, self.shapes = readings, sensors, shapes
        self.settings, self.even = model.settings, model.metadata.clock.even
        self.length, nodes = min(self.settings.steps, len(readings)), len(sensors.scale)
        groups = min(-(-nodes * self.length // self.settings.batch_cells), nodes)
        self.windows = max(self.settings.batch_cells // (nodes * self.length), 1)
        self.groups = [torch.arange(nodes)]
        if groups > 1:  # a large graph is cut into parts that keep neighbours together
            matrix = csr_array((sensors.edge_weight.numpy(), tuple(sensors.edge_index.numpy())), (nodes, nodes))
            self.groups = list(torch.from_numpy(reverse_cuthill_mckee(matrix).astype(np.int64)).tensor_split(groups))

    def batches(self, part_of: Callable[[int], Part] = Part) -> Iterator[tuple[Batch, Tensor, Tensor, Part]]:
        """Without end: a batch, its hidden readings ``[rows, steps, targets]``, and its rows' ``Sensors.scale``.

        The batch holds this process's part of the windows, which comes last.
        """
        while True:
            yield from self._of_one_draw(np.random.default_rng(int(torch.randint(1 << 62, ()))), part_of)

    def _of_one_draw(
        self, random: np.random.Generator, part_of: Callable[[int], Part]
    ) -> Iterator[tuple[Batch, Tensor, Tensor, Part]]:
        total, targets, length = len(self.readings), self.sensors.targets, self.length
        steps = min(max(CHUNK_CELLS // self.readings.values[:, :, 0].numel(), MIN_WINDOWS * length), total)
        span = slice(start := int(random.integers(total - steps + 1)), start + steps)
        whole = self.readings.at(span)
        hidden = self.shapes.draw(steps, self.settings.hidden_share, random)
        lot = torch.from_numpy(random.random(len(hidden)))
        hidden[lot < SILENT + UNSENSED] = True
        readings, actual = whole.without(hidden), whole.without(~hidden).values[:, :targets]
        familiar = self.sensors.familiar & ((lot < SILENT) | (lot >= SILENT + UNSENSED + NEW))
        sensors = replace(self.sensors, familiar=familiar).for_readings(readings.values)
        cues = cues_of(readings, sensors, self.settings, fold_of(total)[span])

        starts = np.arange(-random.integers(length), steps, length).clip(0, steps - length)
        windows = torch.from_numpy(random.permutation(starts))[:, None] + torch.arange(length)
        cuts = windows.tensor_split(max(len(windows) // self.windows, 1))
        for choice in random.permutation(len(cuts) * len(self.groups)):
            some, nodes = cuts[choice % len(cuts)], self.groups[choice // len(cuts)]
            part = part_of(len(some))
            some = some[part.rows]
            hidden_readings = actual[nodes[:, None, None], :, some].transpose(0, 1).flatten(0, 1)
            scale = sensors.scale[nodes, :targets].repeat(len(some), 1, 1)
            yield Batch.of(cues, readings, sensors, some, nodes, self.even), hidden_readings, scale, part
