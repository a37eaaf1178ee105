"""What the two engines give a network to read, against values worked by hand."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st

from data_pipelines.events.log import new_log
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import AS_FOUND
from graphmamba.tasks.events.continuous.events import Events, Queries
from graphmamba.tasks.events.continuous.features import COLUMNS
from graphmamba.tasks.events.continuous.state import LogState
from graphmamba.tasks.events.future_link.walks import SMALL, WALK_COLUMNS, Walks
from graphmamba.tasks.events.snapshots.counts import LAG_COLUMNS, RATES, Counts, count_columns
from graphmamba.tasks.events.snapshots.decayed_sums import LONG_AGO, DecayedSums
from graphmamba.tasks.events.snapshots.encoder import GAP_COLUMNS, gap_features
from graphmamba.tasks.events.snapshots.timeline import EventTimeline, cell_columns, edge_columns
from tests.tasks.events.logs import TASKS, task_on

DAY = 86_400


def timeline_of(rows):
    """Nodes are numbered as they appear, and a snapshot is one unit of time."""
    table = (
        pd.DataFrame(rows).reindex(columns=range(4), fill_value=0).set_axis(["source", "target", "time", "x"], axis=1)
    )
    log = new_log(read_events(table, None, None, ["x"], AS_FOUND), 1, None)
    return EventTimeline(log, log.features.float())


def named(columns, values):
    """Those that are not zero."""
    return {name: float(x) for name, x in zip(columns, values, strict=True) if x}


def test_a_cell_holds_what_its_node_sent_and_received_and_an_event_is_an_edge_each_way():
    timeline = timeline_of([("a", "b", 0, 1), ("b", "c", 0.5, 2), ("a", "b", 0.75, 4), ("c", "a", 4, 8)])
    assert (timeline.spans(1), timeline.spans(5, stop=4)) == ([range(4), range(4, 5)], [range(4)])
    chunk = timeline.chunk(range(5))
    assert list(zip(chunk.node.tolist(), chunk.step.tolist(), strict=True)) == [(0, 0), (0, 4), (1, 0), (2, 0), (2, 4)]
    sent = {"log_events": np.log(2), "log_partners": np.log(2), "latest_phase": 0.5, "mean_x": 2}
    received = {"log_events": np.log(3), "log_partners": np.log(2), "latest_phase": 0.75, "mean_x": 2.5}
    expected = {f"sent_{name}": x for name, x in sent.items()} | {f"received_{name}": x for name, x in received.items()}
    assert named(cell_columns(["x"]), chunk.x[2]) == pytest.approx(expected)
    assert chunk.edge_index[:, [3, 7]].tolist() == [[4, 1], [1, 4]]
    forth, back = (named(edge_columns(["x"]), x) for x in chunk.edge_attr[[3, 7]])
    assert (forth, back) == ({"forth_event": 1, "forth_x": 8}, {"back_event": 1, "back_x": 8})


def test_a_cell_of_a_series_holds_its_standardised_reading():
    tables, words = TASKS["series"]
    task = task_on(tables, *words, "task.robust=false", "task.node_order=name", "model=head")
    readings = tables["series"]["n01"].to_numpy()
    seen = readings[: task.parts["train"].stop - 1]
    expected = (readings - seen.mean()) / seen.std()
    assert task.timeline.chunk(range(3, 4)).x[1, :2].tolist() == pytest.approx([expected[3], 0], abs=1e-5)
    latest = task.timeline.latest(torch.tensor([1]), torch.tensor([2]), 3)[0]
    assert latest.tolist() == pytest.approx([expected[1], expected[0], 0], abs=1e-5)


def test_activity_decays_from_each_events_own_time():
    counts = Counts.for_head(timeline_of([("a", "b", 0, 3), ("a", "c", 1.5, 6), ("b", "a", 2, 9)]))
    expected = {}
    for rate in RATES:
        count, total = rate**2 + rate**0.5, 3 * rate**2 + 6 * rate**0.5
        expected |= {f"sent_count_{rate}": np.log1p(1000 * count) / 7, f"sent_x_{rate}": total / (1 + count)}
    assert named(count_columns(["x"]), counts.activity(torch.tensor([0]), 2)[0]) == pytest.approx(expected)


def test_a_gap_is_new_short_or_a_logarithm():
    found = [named(GAP_COLUMNS, x) for x in gap_features(torch.tensor([LONG_AGO, 9, 1]), 10)]
    assert found == [{"is_new": 1}, {"just_seen": 1}, {"log_gap": pytest.approx(np.log(3))}]


def test_lags_worked_by_hand():
    """a wrote to b and then to c. b answered, and then heard from c. What happens from step 4 on is not yet known."""
    timeline = timeline_of([("a", "b", 0), ("b", "a", 0.5), ("a", "c", 1.25), ("c", "b", 3.75), ("a", "b", 4)])
    to_b, from_c = Counts.for_head(timeline).lags(torch.tensor([0, 2]), torch.tensor([1, 0]), 4)
    assert named(LAG_COLUMNS, to_b) == {"source_sent_lag": 1.25, "source_lag": 0.75, "target_lag": 3.25}
    assert named(LAG_COLUMNS, from_c) == {"source_sent_lag": np.inf, "source_lag": 2.5}


def test_walks_worked_by_hand():
    """The path a - b - c - d. Long before that, b met e, who is not among its two latest partners."""
    timeline = timeline_of([("b", "e", 0), ("c", "d", 1), ("a", "b", 2), ("c", "b", 3), ("a", "d", 4)])
    e, c, d, a = 1, 2, 3, torch.tensor([4])
    found = Walks(Counts.for_head(timeline), a, 4, 2).of(a)
    sums = np.expm1(np.concatenate([x.toarray() for x in found])) * SMALL
    assert named(WALK_COLUMNS, sums[:, c]) == pytest.approx({"two_steps": 2**-0.5, "recent_two_steps": 1 / 3 / 2})
    assert named(WALK_COLUMNS, sums[:, d]) == pytest.approx({"three_steps": 1 / 2, "recent_three_steps": 1 / 3 / 2 / 4})
    assert not sums[:, e].any()


def test_the_decayed_sum_of_many_steps_is_a_geometric_series():
    step, key = torch.cat([torch.arange(1000), torch.arange(37)]), (torch.arange(1037) >= 1000).long()
    sums = DecayedSums(torch.tensor([1, 0.9]), key, step, torch.ones(1037, 2), torch.zeros(1037, 0))
    expected = torch.stack([step + 1.0, (1 - 0.9 ** (step + 1)) / 0.1], 1)
    torch.testing.assert_close(sums.before(key, step + 1)[0], expected)


@given(entries=st.integers(0, 60), cut=st.integers(-3, 12))
def test_decayed_sums_are_their_definition_and_go_on_from_their_latest(entries, cut):
    key, step, amounts = torch.randint(5, (entries,)) * 10, torch.randint(-3, 12, (entries,)), torch.rand(entries, 2)
    rates, early, times, asked = torch.tensor([0.5, 1.0]), step < cut, torch.randn(entries, 1), torch.arange(0, 60, 5)
    columns = key, step, amounts, times
    latest = DecayedSums(rates, *(x[early] for x in columns)).latest()
    continued = DecayedSums(rates, *(torch.cat([x, y[~early]]) for x, y in zip(latest, columns, strict=True)))
    for found, now in ((DecayedSums(rates, *columns), cut), (continued, 13)):
        own, (sums, last) = (key == asked[:, None]) & (step < now), found.before(asked, now)
        torch.testing.assert_close(sums, own.float() @ (amounts * rates ** (now - 1 - step[:, None])))
        assert last.tolist() == [max(step[x].tolist(), default=LONG_AGO) for x in own]
        assert found.times_before(asked, now)[:, 0].tolist() == [
            max(times[x, 0].tolist(), default=-np.inf) for x in own
        ]
        between = found.between(torch.tensor([10]), torch.tensor([31]), now)[1]
        assert between.tolist() == key[(key >= 10) & (key <= 30) & (step < now)].unique().tolist()


def described(events, asked, partners=5, in_seconds=False):
    """Both hold rows of source, target and time."""
    (source, target, time), queries = np.array(events).T, Queries(*np.array(asked).T)
    events = Events(source, target, time.astype(float), np.zeros((len(time), 0))).distinct()
    return LogState([1, 2, 4, 8], (1, 100), in_seconds, partners).read(events, queries)[1]


EVENTS = [(0, 1, 1), (0, 1, 2), (1, 2, 3), (3, 2, 4), (0, 3, 5)]  # the last is at the time of the queries


def test_every_feature_of_a_pair_that_has_met_worked_by_hand():
    """The query is from 1 to 0. A recency is 100 / (1 + age) in time, and 8 / (1 + age) in later events."""
    found = described(EVENTS, [(1, 0, 5)])
    expected = {}
    for scale, events in enumerate([1, 2, 4, 8]):
        first, second, third = np.exp(-np.array([3, 2, 1]) / events)
        counts = dict.fromkeys(("source_received", "target_sent", "pair_received"), first + second)
        counts |= {"source_sent": third, "source_new_partners": first + third, "target_new_partners": first}
        expected |= {f"{name}_count_{scale}": x for name, x in counts.items()}
    for name in ("source_received", "target_sent", "pair_received"):
        expected |= {f"{name}_recency_time": 100 / 4, f"{name}_recency_events": 8 / 3}
    expected |= {"source_sent_recency_time": 100 / 3, "source_sent_recency_events": 8 / 2}
    expected |= {"source_first_recency_events": 8 / 4, "target_first_recency_events": 8 / 4}
    expected |= {"source_degree": 2, "target_degree": 1, "target_rank": 5 / 2, "source_rank": 5}
    expected |= {"target_sent_lag": 8, "source_lag": 8 / 2, "target_lag": 8, "across_sides": pytest.approx(1, abs=1e-3)}
    assert named(COLUMNS, found.values[0]) == pytest.approx(expected)
    latest = {"source_sent_recency_time": 100 / 3, "source_sent_recency_events": 4}
    for name in ("target", "pair"):
        latest |= {f"{name}_sent_recency_time": 100 / 4, f"{name}_sent_recency_events": 8 / 3}
    assert named(COLUMNS, found.latest_only().values[0]) == pytest.approx(latest)


def test_walks_join_pairs_that_have_not_met():
    """A step counts one over the square root of the number of partners, which is 1, 2, 2 and 1."""
    found = described(EVENTS, [(1, 0, 5), (0, 2, 5), (0, 3, 5), (2, 2, 5)])
    assert (found.met.tolist(), found["is_loop"].tolist()) == ([True, False, False, False], [0, 0, 0, 1])
    assert found["two_step_walks"][1:3].tolist() == pytest.approx([2**-0.5, 0])
    assert found["shared_partner_walks"][1:3].tolist() == pytest.approx([2**-0.5, 0])
    assert found["three_step_walks"][1:3].tolist() == pytest.approx([0, 2**-0.5])
    # A recent step counts 2 / (2 + the events since).
    assert found["recent_two_step_walks"][1] == found["recent_shared_partner_walks"][1] == pytest.approx(2 / 4 * 2 / 3)
    assert found["recent_three_step_walks"][2] == pytest.approx(2 / 4 * 2 / 3)


def test_rhythms_peak_after_whole_days_weeks_and_hours():
    found = described([(0, 1, 0)], [(0, 1, DAY // 2 + 59), (0, 1, 7 * DAY)], in_seconds=True)
    assert (
        found["pair_daily_rhythm"].tolist() == found["source_daily_rhythm"].tolist() == pytest.approx([0, 2], abs=1e-4)
    )
    assert found["pair_weekly_rhythm"].tolist() == pytest.approx([2 * (6 / 7) ** 2, 2], abs=1e-3)
    assert found["pair_hourly_rhythm"].tolist() == [1, 60]


def test_simultaneous_partners_share_a_rank_and_a_reply_has_no_direction():
    """0 wrote to 1 and to 2 at once, and at that time 3 and 4 wrote to each other."""
    found = described([(0, 1, 0), (0, 2, 0), (3, 4, 0), (4, 3, 0)], [(0, 1, 1), (0, 2, 1), (3, 4, 1)], partners=6)
    assert found["target_rank"].tolist() == [6 / 1.5, 6 / 1.5, 6]
    assert found["same_way"].tolist() == [1, 1, 0.5]


@pytest.mark.parametrize("seed", range(8))
def test_pairs_are_described_alike_however_their_nodes_are_numbered(seed):
    random, found = np.random.default_rng(seed), []
    ends, asked = random.integers(12, size=(2, 20 + 20 * seed)), np.indices((12, 12)).reshape(2, -1)
    for number in (np.arange(12), random.permutation(12)):
        events = np.vstack([number[ends], np.arange(ends.shape[1]) // 15])
        found.append(described(events.T, np.vstack([number[asked], np.full(144, 99)]).T, partners=3).values)
    torch.testing.assert_close(*found)
