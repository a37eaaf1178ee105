"""Trains on the labels of a series' nodes."""

from torch import Tensor

from data_pipelines.events.labels import NodeLabels
from graphmamba.tasks.events.labels.training import NodeLabelTask
from graphmamba.tasks.series.doubts import doubts, seen_test_period
from graphmamba.tasks.series.labels.model import SeriesLabeller, SeriesLabelMetadata, SeriesTimeline
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.series.node_order import order_by_readings, reordered
from graphmamba.tasks.training.task import Setup


class SeriesLabelTask(NodeLabelTask):
    timeline: SeriesTimeline

    def __init__(self, data: NodeLabels, setup: Setup) -> None:
        super().__init__(data, setup)
        train_end, test_start = max(self.parts["train"].stop - 1, 1), self.parts["test"].start
        if setup.task.node_order == "readings":
            order = order_by_readings(data.history, data.history.values[: max(test_start - 1, 1)])
            data = data.renumbered(reordered(data.history, order), order.argsort())
        self.take_labels(data, (series := data.history).nodes)
        of_series = SeriesMetadata.of(series, train_end, test_start, 1, 1, True, setup.task.robust)
        metadata = SeriesLabelMetadata.of(data.classes, self.objective.targets, series=of_series)
        self.model = SeriesLabeller(metadata, setup.task, setup.model)
        if of_series.num_edges is not None:
            self.model.edge_index.copy_(series.edges.index)
            self.model.edge_weight.copy_(series.edges.weight)
        self.follow_labels(SeriesTimeline(series, of_series))

    def warnings(self, refit: bool) -> list[str]:
        series, start = self.labels.history, self.run_setup.init_from
        test_start = min(self.parts["test"].start, len(series.times) - 1)
        seen = seen_test_period(series.times, test_start, start and start.metadata.series)
        return super().warnings(refit) + doubts(series, self.model.metadata.series) + seen

    def ridge_features(self) -> Tensor:
        return self.timeline.latest(self.labels.node, self.labels.step, self.settings.steps)
