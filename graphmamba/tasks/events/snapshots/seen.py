"""How far a model has seen its log, so that a run which starts from it is not tested on those events."""

import hashlib
from typing import Self

import numpy as np

from data_pipelines.events.log import EventLog
from graphmamba.errors import SettingError
from graphmamba.validation import Settings


class Seen(Settings):
    """The first and the last event of training and validation: each one's time, and a hash of its two names."""

    events: tuple[tuple[float, str], tuple[float, str]]

    @classmethod
    def of(cls, log: EventLog, test_start: int) -> Self:
        last = max(int((log.step < test_start).sum()) - 1, 0)
        return cls(events=((float(log.time[0]), _hashed(log, 0)), (float(log.time[last]), _hashed(log, last))))

    def refuse_test(self, log: EventLog, test_start: int) -> None:
        """A log that has neither event is another one, whatever its times."""
        time, until = log.time.numpy(), self.events[1][0]
        is_same = any(
            _hashed(log, row) == names for then, names in self.events for row in np.flatnonzero(time == then).tolist()
        )
        if is_same and (time[log.step.numpy() >= test_start] <= until).any():
            raise SettingError(
                f"The model of init_from has seen this log up to {log.cut.shown(until)}, and this run's test period "
                "begins before that. Add later events, set a later dataset.split, or leave init_from out."
            )


def _hashed(log: EventLog, row: int) -> str:
    return hashlib.sha256(repr([log.nodes.names[end] for end in log.ends[:, row]]).encode()).hexdigest()[:8]
