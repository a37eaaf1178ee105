"""Decayed sums and latest times that can be read as they stood before any step."""

import torch
import torch.nn.functional as F
from torch import Tensor

LONG_AGO = -(1 << 30)  # the last step of what has had none


def stamped(key: Tensor, step: Tensor | int) -> Tensor:
    """One number that sorts by key, and then by step."""
    return (key << 32) + step + (1 << 31)


def latest_before(stamps: Tensor, key: Tensor, step: Tensor | int) -> tuple[Tensor, Tensor]:
    """Where the sorted ``stamps`` have each key's last entry before ``step``, and whether they have one."""
    place = torch.searchsorted(stamps, stamped(key, step)) - 1
    return place.clamp(min=0), (place >= 0) & (stamps[place] >> 32 == key)


class DecayedSums:
    """``sum[key, t] = Σ amount·rate^(t − 1 − step)`` over a key's entries with ``step < t``, for each channel.

    It also keeps the latest of a key's ``times``, which are ``[entries, kinds]``, and −∞ where an entry has none.
    It holds a row for each step in which a key has entries, and nothing for the other steps.
    """

    def __init__(self, rates: Tensor, key: Tensor, step: Tensor, amounts: Tensor, times: Tensor) -> None:
        # Row 0 stays empty, under a key of its own, and stands for all keys without an entry.
        self.keys, rank = F.pad(key, (1, 0), value=-1).unique(return_inverse=True)
        self._stamps, owner = stamped(rank, F.pad(step, (1, 0), value=LONG_AGO)).unique(return_inverse=True)
        self._rates, self._steps = rates, (self._stamps & 0xFFFFFFFF) - (1 << 31)
        self._sums = amounts.new_zeros(len(self._stamps), amounts.shape[1]).index_add_(0, owner[1:], amounts)
        self._times = times.new_full((len(self._stamps), times.shape[1]), -torch.inf)
        self._times.scatter_reduce_(0, owner[1:, None].expand_as(times), times, "amax")
        self._starts = torch.searchsorted(self._stamps, torch.arange(len(self.keys) + 1) << 32)
        self._accumulate()

    def _accumulate(self) -> None:
        """Adds each key's earlier rows to its later ones, by a parallel scan (Brent and Kung, 1982)."""
        counts = self._starts.diff()
        number = torch.arange(1, len(self._stamps) + 1) - self._starts[:-1].repeat_interleave(counts)
        rows, span, later = torch.arange(len(number)), 1, []
        while len(rows):  # the rows whose number within their key is a multiple of span
            is_even = number[rows] % (2 * span) == 0
            later.append((rows[~is_even & (number[rows] > span)], span))
            rows = rows[is_even]
            self._take_in(rows, span)
            span *= 2
        for rows, span in reversed(later):
            self._take_in(rows, span)

    def _take_in(self, rows: Tensor, back: int) -> None:
        self._sums[rows] += self._sums[rows - back] * self._decay(self._steps[rows] - self._steps[rows - back])
        self._times[rows] = self._times[rows].maximum(self._times[rows - back])

    def _decay(self, steps: Tensor) -> Tensor:
        return self._rates ** steps[:, None]

    def _find(self, key: Tensor, step: Tensor | int) -> Tensor:
        """The row of each key's last entry before ``step``, or else the empty one."""
        rank = torch.searchsorted(self.keys, key).clamp(max=len(self.keys) - 1)
        place, found = latest_before(self._stamps, rank, step)
        return place * (found & (self.keys[rank] == key))

    def before(self, key: Tensor, step: Tensor | int) -> tuple[Tensor, Tensor]:
        """``[keys, channels]`` sums, and the last step at which each key had an entry."""
        rows = self._find(key, step)
        return self._sums[rows] * self._decay(step - 1 - self._steps[rows]), self._steps[rows]

    def times_before(self, key: Tensor, step: Tensor | int) -> Tensor:
        """``[keys, kinds]``, the latest times of the entries before ``step``."""
        return self._times[self._find(key, step)]

    def between(self, low: Tensor, high: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """The keys in each range that have an entry before ``step``: the range that each is in, and the key."""
        start, end = torch.searchsorted(self.keys, low), torch.searchsorted(self.keys, high)
        counts = end - start
        owner = torch.repeat_interleave(counts)
        rank = torch.arange(len(owner)) + (end - counts.cumsum(0))[owner]
        begun = self._steps[self._starts[rank]] < step
        return owner[begun], self.keys[rank[begun]]

    def latest(self) -> tuple[Tensor, ...]:
        """Each key with its last step, and its sums and times then: the entries that later steps need."""
        rows = self._starts[2:] - 1
        return self.keys[1:], self._steps[rows], self._sums[rows], self._times[rows]
