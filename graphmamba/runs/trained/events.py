"""Saved models of nodes that come and go, as users call them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.counts import Counts, Kept
from data_pipelines.events.log import Nodes, build_log, no_rows
from data_pipelines.events.tally import LONG_AGO
from data_pipelines.events.timeline import Timeline
from data_pipelines.events.user_files import read_events, read_named_pairs
from data_pipelines.series.series import Edges
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.reading import Source
from graphmamba.errors import SettingError
from graphmamba.models.events.facts import EventFacts, head_counts
from graphmamba.models.events.future_links import FutureLinker
from graphmamba.models.events.labeller import Labeller
from graphmamba.models.events.tracker import Memory, Reading
from graphmamba.runs.trained.forecast_tables import aligned
from graphmamba.runs.trained.partners import best_partners, partner_table, scores_of
from graphmamba.runs.trained.reading import table_format
from graphmamba.runs.trained.states import read_state, with_prefix, write_state
from graphmamba.runs.trained.static import CPU, class_table

END_COLUMNS = ("source_column", "target_column")


@torch.no_grad()
def _take_in(model: FutureLinker | Labeller, timeline: Timeline, memory: Memory) -> None:
    memory.grow(timeline.nodes)
    for span in timeline.spans(model.settings.steps) if timeline.steps else ():
        model.tracker(timeline.chunk(span), memory).commit()


class EventStream:
    """Keeps each node's state and each pair's counts, so an update reads its own events alone."""

    def __init__(self, model: FutureLinker | Labeller, reading: dict[str, Any], saved: str | Path | None) -> None:
        facts = model.facts if isinstance(model, FutureLinker) else model.facts.events
        if facts is None:
            raise SettingError("This model classifies the nodes of a series, and has no stream. Use predict.")
        self._model: Any = model
        self._facts: EventFacts = facts
        self._reading, self._nodes = reading, Nodes.none(facts.bipartite)
        self._memory, self._step = model.tracker.start(0, CPU), LONG_AGO
        self._count = model.head.counts if isinstance(model, FutureLinker) else head_counts
        self._kept: Kept = {}
        self._counts: Counts | None = None
        if saved is not None:
            self._restore(Path(saved))

    @property
    def next_period(self) -> str:
        """The start of the snapshot that ``predict`` is about."""
        return self._facts.cut.start_of(self._step)

    def update(self, events: Any, **reading: Any) -> None:
        """Takes the events of one or more whole periods after the last. A table without rows is one empty period.

        Names may be new. Events that are refused change nothing.
        """
        facts, options = self._facts, self._reading | {key: x for key, x in reading.items() if x is not None}
        source, target = (options.pop(key, None) for key in END_COLUMNS)
        rows = read_events(events, source, target, facts.columns, table_format(options, {}))
        if not len(rows.time):
            self._step += len(self._nodes) > 0
            return
        if rows.features.shape[1] != len(facts.columns):
            raise DataError(
                f"{rows.name} has {rows.features.shape[1]} features, and the model reads {len(facts.columns)}."
            )
        log = build_log(rows, facts.cut, self._nodes, max(self._step, 0))
        if log.step[0] < self._step:
            raise DataError(
                f"{rows.name} has an event at {facts.cut.shown(float(log.time[0]))}, but the stream has all before "
                f"{self.next_period}. Give whole periods, each once."
            )
        timeline = facts.timeline(log)
        self._kept = self._count(timeline, self._kept).kept()
        _take_in(self._model, timeline, self._memory)
        self._nodes, self._step, self._counts = log.nodes, int(log.step[-1]) + 1, None

    @torch.no_grad()
    def predict(self, *, top: int = 10, new_only: bool = False, pairs: Source | None = None) -> pd.DataFrame:
        """For the next period, what the model's own ``predict`` returns."""
        if not len(self._nodes):
            raise DataError("There are no events to predict from.")
        nodes, step, reading, counts = self._nodes, self._step, Reading.of(self._memory), self._current_counts()
        names = pd.Index(nodes.names)
        sources = torch.arange(len(nodes)) if nodes.is_target is None else (~nodes.is_target).nonzero()[:, 0]
        if isinstance(self._model, Labeller):
            if new_only or pairs is not None:
                raise SettingError("This model classifies nodes, and has no use for new_only or pairs.")
            probabilities = self._model(reading, counts, sources, step).softmax(1)
            table = class_table(names[sources.numpy()], probabilities, self._model.facts.classes)
            return table.sort_values("node", ignore_index=True)

        score = self._model.head.scorer(reading, counts, len(nodes), step)
        if pairs is not None:
            ends = self._pairs(pairs)
            source, target = (names[end.numpy()] for end in ends)
            return pd.DataFrame({"source": source, "target": target, "score": scores_of(score, ends, len(nodes))})

        def eligible(some: Tensor) -> Tensor:
            return score(some) if nodes.is_target is None else score(some).masked_fill(~nodes.is_target, -torch.inf)

        row, partner = counts.partners(sources if new_only else sources[:0], step)
        table = partner_table(
            names, best_partners(eligible, sources, len(nodes), torch.stack([sources[row], partner]), top)
        )
        return table.sort_values(["source", "rank"], ignore_index=True)

    def _pairs(self, pairs: Source) -> Tensor:
        options = dict(self._reading)
        source, target = (options.pop(key, None) for key in END_COLUMNS)
        return read_named_pairs(pairs, self._nodes, source, target, table_format(options, {}))

    def _current_counts(self) -> Counts:
        """The kept counts, with no further events."""
        if self._counts is None:
            facts = self._facts
            timeline = facts.timeline(build_log(no_rows(facts.columns), facts.cut, self._nodes))
            self._counts = self._count(timeline, self._kept)
        return self._counts

    def save(self, path: str | Path) -> None:
        """Writes the stream's state, for ``trained.stream(path)``."""
        memory, nodes = self._memory, self._nodes
        tensors = {"last": memory.last, "output": memory.output} | {f"state.{k}": x for k, x in memory.state.items()}
        tensors |= {f"{name}.{index}": x for name, parts in self._kept.items() for index, x in enumerate(parts)}
        tensors |= {} if nodes.is_target is None else {"is_target": nodes.is_target}
        notes = {"names": json.dumps(nodes.names), "step": str(self._step)}
        write_state(Path(path), self._model, self._described(), tensors, notes)

    def _restore(self, path: Path) -> None:
        tensors, notes = read_state(path, self._model, self._described())
        self._nodes = Nodes(tuple(json.loads(notes["names"])), tensors.get("is_target"))
        self._memory = Memory(tensors["last"], tensors["output"], with_prefix(tensors, "state."))
        self._step = int(notes["step"])
        for name in ("nodes", "pairs") * bool(self._nodes.names):
            self._kept[name] = tuple(tensors[f"{name}.{index}"] for index in range(4))

    def _described(self) -> object:
        """What tells two models apart beside their weights, of which a rule has none."""
        cut, head = self._facts.cut, self._model.head
        return [cut.origin, cut.period, cut.count, getattr(head, "decay", None)]


class TrainedFutureLinker:
    def __init__(self, model: FutureLinker, reading: dict[str, Any]) -> None:
        self._model, self._reading = model, reading

    def predict(
        self, events: Any, *, top: int = 10, new_only: bool = False, pairs: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """``source, target, rank, score``: each node's likeliest partners in the period after the last event.

        Args:
            events: The log so far: a file, a DataFrame or a ``TemporalData``.
            top: Partners for each node.
            new_only: Whether to leave out those that it has met, either way round.
            pairs: A table of ``source,target``. The result is then ``source, target, score`` for those.
            reading: Options such as ``day_first``, where they differ from those of training.
        """
        return self._after(events, reading).predict(top=top, new_only=new_only, pairs=pairs)

    def stream(self, saved: str | Path | None = None) -> EventStream:
        """Starts feeding a period at a time, or goes on from a file that ``EventStream.save`` wrote."""
        return EventStream(self._model, self._reading, saved)

    def _after(self, events: Any, reading: dict[str, Any]) -> EventStream:
        stream = EventStream(self._model, self._reading | {k: x for k, x in reading.items() if x is not None}, None)
        stream.update(events)
        return stream


class TrainedLabeller:
    def __init__(self, model: Labeller, reading: dict[str, Any]) -> None:
        self._model, self._reading = model, dict(reading)
        self._sentinels = self._reading.pop("missing_values", None) or ()

    @torch.no_grad()
    def predict(self, history: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """``node, prediction, probability_<class>`` after the last of the events, or of the readings.

        ``edges`` go with a series whose edges change.
        """
        model, facts = self._model, self._model.facts.series
        if edges is not None and (facts is None or facts.num_edges is not None):
            raise DataError("This model needs no table of edges. Leave edges out.")
        if facts is None:
            stream = self.stream()
            stream.update(history, **reading)
            return stream.predict()

        clock = facts.clock
        format = table_format(self._reading | {"timezone": self._reading["timezone"] or clock.timezone}, reading)
        series = read_series(
            history, edges, format=format, period=clock.period, uneven=not clock.even, day_first=facts.day_first
        )
        series = aligned(series, facts, str(history) if isinstance(history, str | Path) else "The series")
        series = series.without(self._sentinels)
        if facts.num_edges is not None:
            series = replace(series, edges=Edges(model.edge_index, model.edge_weight))
        memory = model.tracker.start(0, CPU)
        _take_in(model, model.over_series(series), memory)
        logits = model(Reading.of(memory), None, torch.arange(len(facts.nodes)), len(series.times))
        return class_table(pd.Index(facts.nodes), logits.softmax(1), model.facts.classes)

    def stream(self, saved: str | Path | None = None) -> EventStream:
        """For a model of events, as ``TrainedFutureLinker.stream``."""
        return EventStream(self._model, self._reading, saved)
