"""Hides readings of the validation and test periods, and scores what a model makes of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.withheld import WithheldSeries
from graphmamba.tasks.series.impute.batches import Batch, Query
from graphmamba.tasks.series.impute.building import Split
from graphmamba.tasks.series.impute.estimates import Estimates
from graphmamba.tasks.series.impute.gap_generator import GapGenerator
from graphmamba.tasks.series.impute.gaps import joined
from graphmamba.tasks.series.impute.linear import RULES
from graphmamba.tasks.series.impute.model import LONG_GAP, MEDIUM_GAP, SHORT_GAP, Imputer
from graphmamba.tasks.series.impute.pretrained import pretrained_estimates
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.serving import chunks, estimate, estimates_by, margin_of
from graphmamba.tasks.training.breakdown import MODEL, Breakdown, error_columns, errors_without_each, stretches

SCORED_SHARE = 0.15  # of a part's readings, in each draw of gaps
SCORED_CELLS, MAX_DRAWS, MAX_TRIES = 250_000, 4, 100  # a small part is cut several times, in different places
QUICK_CELLS = 150_000  # that the network reads in the validation after an epoch
UNSENSED_DRAWS = 4  # in each of which every eighth node stands for a place without a sensor
FURTHER_GAPS = {SHORT_GAP: 1, MEDIUM_GAP: 8}  # steps, of the gaps that are added to calibrate a small file
FURTHER_CELLS, FURTHER_DRAWS = 100, 3
GAP_NAMES = {"short": SHORT_GAP, "medium": MEDIUM_GAP, "long": LONG_GAP}
LEAST_BLOCK = 12  # steps, so that most gaps lie within one block
NOTHING = torch.tensor(False)  # to hide


class Evaluation:
    """Of ``val``, where a model sees nothing of the test period, or of ``test``, where it sees all that is not hidden.

    Attributes:
        span: The part's steps with their margins, which its queries hold.
    """

    def __init__(self, model: Imputer, split: Split, part: str, gaps: GapGenerator) -> None:
        self.model, self.split, self.part, self.gaps, self.steps = model, split, part, gaps, split.parts[part]
        seen = ~split.parts["test"] | (part == "test")
        self.readings = Readings.of(split.series if part == "test" else split.within(seen), model.metadata)
        self.values = self.readings.values[:, : split.series.num_targets]
        (first, last), margin = self.steps.nonzero()[[0, -1], 0].tolist(), margin_of(self.readings)
        self.span = slice(max(first - margin, 0), min(last + margin, int(seen.nonzero()[-1])) + 1)

    def queries(self) -> Iterator[Query]:
        """The gaps that are cut from a part depend on neither the seed nor the model."""
        series, count = self.split.series, int(self.steps.sum())
        if self.part == "test" and isinstance(series, WithheldSeries):
            yield self._query(NOTHING, series.withheld.masked_fill(self.split.left_out[:, None], torch.nan))
            return
        draws = min(-(-SCORED_CELLS // int((~self.values[..., self.steps].isnan()).sum())), MAX_DRAWS)
        gaps = replace(self.gaps, longest=max(min(self.gaps.longest, count // 2), 1))
        for attempt in range(MAX_TRIES):
            hidden = torch.zeros(self.readings.values.shape, dtype=torch.bool)
            random = np.random.default_rng([PARTS.index(self.part), attempt])
            hidden[..., self.steps] = gaps.draw(count, SCORED_SHARE, random)
            if (query := self._query(hidden)).wanted.any():
                yield query
                if not (draws := draws - 1):
                    return

    def further_queries(self, kinds: Tensor) -> Iterator[Query]:
        """For the intervals: gaps of the lengths that ``kinds`` has few of, and places without a sensor."""
        step, node = torch.arange(len(self.readings)), torch.arange(len(self.values))[:, None, None]
        for kind, length in FURTHER_GAPS.items():
            count = int((kinds == kind).sum())
            for turn in range(FURTHER_DRAWS):
                hidden = ((step // length + 3 * node) % 7 == 2 * turn) & self.steps
                if count < FURTHER_CELLS and (more := int((hidden & ~self.values.isnan()).sum())):
                    count += more
                    yield self._query(hidden)
        for turn in range(min(UNSENSED_DRAWS, len(node) - 1)):
            if (hidden := node % (2 * UNSENSED_DRAWS) == 2 * turn).any():
                yield self._query(hidden, unfamiliar=hidden.flatten())

    def _query(self, hidden: Tensor, withheld: Tensor | None = None, unfamiliar: Tensor = NOTHING) -> Query:
        """Asks for the part's readings that are ``hidden``, or else for ``withheld`` ``[steps, nodes, targets]``."""
        readings, statistics = self.readings.without(hidden), self.model.statistics
        statistics = replace(statistics, familiar=statistics.familiar & ~unfamiliar).for_readings(readings.values)
        actual = self.values if withheld is None else withheld.permute(1, 2, 0).double()
        wanted = ~actual.isnan() & readings.values[:, : actual.shape[1]].isnan() & self.steps
        return Query(readings, statistics, wanted, actual).at(self.span)

    def estimates(self) -> Estimates:
        if not self.model.learns:
            return self.by_rules[self.model.method]
        return joined([estimate(self.model, query) for query in self.queries()])

    @cached_property
    def by_rules(self) -> dict[str, Estimates]:
        found = [estimates_by(RULES, self.model, query) for query in self.queries()]
        return {rule: joined([x[rule] for x in found]) for rule in RULES}

    def scores(self) -> dict[str, float]:
        self._scored = self.estimates()
        return self._scores(self._scored, [estimate(self.model, x) for x in self._left_out()], intervals=True)

    def breakdown(self) -> Breakdown:
        """Of the estimates that were scored last."""
        node, _, step = torch.cat([query.wanted.nonzero() for query in self.queries()]).T
        nodes, own = self.split.series.nodes, self.steps[self.span]
        block = stretches(int(own.sum()), LEAST_BLOCK)[own.cumsum(0)[step] - 1]

        def sums(estimates: Estimates, item: Tensor, items: int) -> Tensor:
            error = (estimates.value - estimates.actual).abs().double()
            return torch.stack([item.bincount(error**power, items) for power in (1, 2, 0)])

        sources = {MODEL: self._scored} | self.by_rules
        return Breakdown(
            blocks="stretches of time",
            without_block=errors_without_each(sums(self._scored, block, 0)),
            nodes=nodes,
            by_node={name: error_columns(sums(x, node, len(nodes))) for name, x in sources.items()},
        )

    def rule_scores(self) -> dict[str, dict[str, float]]:
        left_out = [estimates_by(RULES, self.model, query) for query in self._left_out()]
        return {name: self._scores(found, [x[name] for x in left_out], False) for name, found in self.by_rules.items()}

    def _left_out(self) -> list[Query]:
        """The query for the nodes of ``task.left_out``, if there are any."""
        return [self._query(NOTHING, self.split.truth)] if self.split.left_out.any() else []

    def _scores(self, estimates: Estimates, left_out: list[Estimates], intervals: bool) -> dict[str, float]:
        scores = _scores_of(estimates, self.model, intervals)
        for more in (_scores_of(x, self.model, intervals) for x in left_out):
            scores |= {f"{name}_left_out": more[name] for name in ("mae", "coverage") if name in more}
        return scores

    def quick_errors(self) -> Tensor:
        """``[nodes, targets, steps]``: the pretrained network's own in the first draw of gaps, and else NaN."""
        query = next(self.queries())
        errors = pretrained_estimates(self.model, query)[:, 0] - query.statistics.tempered(query.actual)[query.wanted]
        return torch.full_like(query.actual, torch.nan).masked_scatter(query.wanted, errors)

    @cached_property
    def quick_batches(self) -> list[Batch]:
        """A sample of the windows. These pick the epoch, which one far reading must not decide."""
        found, cells = [], 0
        for query in self.queries():
            tempered = replace(query, actual=query.statistics.tempered(query.actual))
            for batch in (batch for _, chunk in chunks(tempered) for batch in chunk.batches(self.model)):
                found.append(batch)
                if (cells := cells + batch.elapsed.numel() * query.statistics.targets) >= QUICK_CELLS:
                    return found
        return found


def _scores_of(estimates: Estimates, model: Imputer, intervals: bool) -> dict[str, float]:
    """Over all cells; some also by the kind of gap, and the MAE by variable if there are several."""
    actual, variables = estimates.actual, model.metadata.variables[: model.metadata.num_targets]
    error, kinds = (estimates.value - actual).abs(), {name: estimates.gaps.kind == x for name, x in GAP_NAMES.items()}
    scores = {"mae": error.mean(), "rmse": error.square().mean().sqrt(), "mse": error.square().mean()}
    scores["mre"] = error.sum() / actual.abs().sum()
    scores |= {f"mae_{name}": error[cells].mean() for name, cells in kinds.items()}
    if len(variables) > 1:
        scores |= {f"mae_of_{name}": error[estimates.target == place].mean() for place, name in enumerate(variables)}
    if intervals and model.quantiles is not None:  # between the outermost quantiles, or below a single one
        _, *quantiles = estimates.with_quantiles(model).T
        low, high = quantiles[0] if len(quantiles) > 1 else torch.tensor(-torch.inf), quantiles[-1]
        inside = ((low <= actual) & (actual <= high)).double()
        scores |= {"coverage": inside.mean(), "width": (high - low).mean()}
        scores |= {f"coverage_{name}": inside[cells].mean() for name, cells in kinds.items()}
    return {name: float(x) for name, x in scores.items() if x.isfinite()}
