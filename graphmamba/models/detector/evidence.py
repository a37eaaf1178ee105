"""Compares each reading with its forecast and with its neighbours, in units of how well they usually agree.

All that it remembers are running means, so a step costs the same however many came before. Each comparison is made on
two scales, one nearly linear and one nearly logarithmic, since a sensor's noise may or may not grow with its readings.
"""

import numpy as np

MEMORY = 400  # readings, over which a running mean forgets
SETTLED = 16  # readings, after which it can tell what is unusual
FLOOR = 2e-3  # of a usual miss, on either scale
STEP_SIZE = 0.2
CHANNELS = 47

Array = np.ndarray


class Evidence:
    """``means`` is all that it remembers, as ``[rows, ...]``. Zeros are a new row's, and no array changes in place.

    Args:
        neighbours: ``[rows, neighbours]``, padded with -1.
        means: Those after earlier steps.
    """

    def __init__(self, neighbours: Array, means: dict[str, Array] | None = None) -> None:
        self.neighbours, self.means = neighbours, dict(means or {})

    @np.errstate(invalid="ignore", over="ignore", divide="ignore")
    def step(self, reading: Array, forecast: Array) -> Array:
        """``[rows, CHANNELS]``, from two ``[rows]``. A row whose reading is NaN gets zeros."""
        reading = reading.clip(-1e30, 1e30)
        z, expected = self._scaled(reading, forecast)
        trust = self._trust(z - self._peek("level"), "spread", 8, 0.5)
        level = z - self._mean("level", z, 3, trust)
        miss, usual_miss = self._in_usual_units("miss", z - expected)
        pairs, usual_pair = self._against_each_neighbour(z)
        apart, usual_apart = self._in_usual_units("apart", self._against_all(pairs * usual_pair, usual_pair))
        spread = self._mean("spread", np.abs(level), 3, trust) + FLOOR
        # A change is shared if some neighbours make it too, so these are turned towards the row's own side.
        sharing = _ranked(self._of_neighbours(miss) * np.sign(miss)[..., None])
        agreeing = -_ranked(-pairs * np.sign(apart)[..., None])
        on_both_scales = {
            "miss": np.arcsinh(miss),
            "size_of_miss": np.arcsinh(np.abs(miss)),
            "apart": np.arcsinh(apart),
            "size_of_apart": np.arcsinh(np.abs(apart)),
            "level": np.arcsinh(level / spread),
            "expected_level": np.arcsinh((level + expected - z) / spread),
            "usual_miss": np.log(usual_miss / spread) + 1,
            "usual_apart": np.log(usual_apart / spread) + 1,
            "large_misses": self._rarity("large_misses", np.abs(miss) > 6, np.isfinite(miss)),
            "large_aparts": self._rarity("large_aparts", np.abs(apart) > 6, np.isfinite(apart)),
            "others_miss": np.arcsinh(_ranked(np.abs(self._of_neighbours(miss)))[..., -1]),
            "sharing": np.arcsinh(sharing),
            "agreeing": np.arcsinh(agreeing),
        }
        columns = [x.reshape(len(z), -1) for x in (*on_both_scales.values(), *self._repeats(reading).values())]
        found = np.nan_to_num(np.concatenate(columns, 1, dtype=np.float32)).clip(-8, 8)
        return found * np.isfinite(reading)[:, None]

    @property
    def readings(self) -> Array:
        """``[rows]``, how many each has had, up to twice ``MEMORY``."""
        return self.means["centre"][:, 1]

    def _scaled(self, reading: Array, forecast: Array) -> tuple[Array, Array]:
        """Both as ``[rows, 2]``."""
        trust = self._trust(reading - self._peek("centre"), "width", 12, 0)
        centre = self._mean("centre", reading, trust=trust)
        width = self._mean("width", np.abs(reading - centre), trust=trust)
        width = np.where(width > 0, width, np.abs(reading - centre) / 30)
        width = np.where(width > 0, width, np.where(centre == 0, 1, np.abs(centre)))
        origin, unit = np.stack([centre, 0 * centre], 1), np.stack([4 * width, 0.2 * width], 1)
        zero = np.arcsinh((centre[:, None] - origin) / unit)
        # At the centre, both have about the same slope.
        gain = np.stack([np.ones_like(width), np.hypot(0.2, centre / width).clip(min=1) / 3], 1)
        z, expected = (gain * (np.arcsinh((x[:, None] - origin) / unit) - zero) for x in (reading, forecast))
        return z, expected

    def _against_each_neighbour(self, z: Array) -> tuple[Array, Array]:
        """``[rows, 2, neighbours]``: the miss of a straight line from each neighbour, and its usual size."""
        theirs = self._of_neighbours(z)
        own, theirs = z[..., None] + 0 * theirs, theirs + 0 * z[..., None]  # only where both have a reading
        y, x = own - self._peek("own", own), theirs - self._peek("theirs", theirs)
        miss = y - x * self._peek("product") / (self._peek("square") + FLOOR**2)
        trust, x, y = self._trust(miss, "pair", 4, 0.02), x.clip(-3, 3), y.clip(-3, 3)
        for name, each, reach in (("own", own, 3), ("theirs", theirs, 3), ("product", x * y, 9), ("square", x * x, 9)):
            self._mean(name, each, reach, trust)
        return self._in_usual_units("pair", miss)

    def _against_all(self, misses: Array, usual: Array) -> Array:
        """``[rows, 2]``: the median of the lines' ``misses``, less what their disagreement has come to foretell.

        That part is a regression, learned by normalised least mean squares. No one wrong reading moves it far.
        """
        median = _weighted_median(misses, usual**-2)
        x = np.nan_to_num((misses - median[..., None]).clip(-4 * usual, 4 * usual))
        weights, reach = self.means.get("weights", 0 * x), 2 * self._peek("apart")
        miss = median - (weights * x).sum(-1)
        size = np.nansum(usual**2, -1) + (x * x).sum(-1) + FLOOR**2
        self.means["weights"] = weights + STEP_SIZE * x * (np.nan_to_num(miss.clip(-reach, reach)) / size)[..., None]
        return miss

    def _repeats(self, reading: Array) -> dict[str, Array]:
        """A stuck sensor repeats itself exactly. So does a sound one at its lowest, such as a count at night."""
        present, last, lowest = np.isfinite(reading), self._peek("last", np.nan), self._peek("lowest", np.inf)
        repeats, at_lowest = reading == last, (reading <= lowest) | (reading == 0)
        for name, x in (("last", np.where(present, reading, last)), ("lowest", np.fmin(reading, lowest))):
            self.means[name] = np.stack([x, self.readings], 1)
        theirs = self._of_neighbours(np.where(present, repeats, np.nan))
        others = np.isfinite(theirs).sum(-1)
        return {
            "present": present,
            "repeats": 2.0 * repeats,
            "at_lowest": at_lowest,
            "usual_repeats": self._rarity("repeats", repeats, present & ~at_lowest),
            "usual_lowest": self._rarity("at_lowest", at_lowest, present),
            "neighbours": np.log1p(others) - 1,
            "neighbours_repeat": 2 * np.nansum(theirs, -1) / others,
            "readings": np.log(self.readings / MEMORY) / 2,
            "has_neighbours": others > 0,
        }

    def _of_neighbours(self, x: Array) -> Array:
        """From ``[rows, ...]`` to ``[rows, ..., neighbours]``."""
        return np.moveaxis(np.concatenate([x, np.full_like(x[:1], np.nan)])[self.neighbours], 1, -1)

    def _in_usual_units(self, name: str, miss: Array) -> tuple[Array, Array]:
        """``miss`` over its usual size, and that size. A fault widens it only slowly."""
        usual = (
            self._mean(name, np.abs(miss), np.where(self._count(name) < SETTLED, 3, 4 * self._peek(name) + 0.02))
            + FLOOR
        )
        return miss / usual, usual

    def _rarity(self, name: str, happens: Array, counts: Array) -> Array:
        return np.log(self._mean(name, np.where(counts, happens, np.nan)) + 1 / MEMORY) / 2 + 2

    def _trust(self, miss: Array, usual: str, times: float, least: float) -> Array:
        """1, or less for a ``miss`` of over so many ``times`` the ``usual``. A fault then leaves hardly a trace."""
        reach = times * self._peek(usual) + least
        return np.where((self._count(usual) < SETTLED) | (reach == 0), 1, np.fmin((reach / miss) ** 2, 1))

    def _mean(self, name: str, x: Array, reach: Array | float = np.inf, trust: Array | float = 1) -> Array:
        """The running mean before ``x``, which moves it as if it lay at most ``reach`` away. NaN does not count.

        It is kept with its count, along a last axis.
        """
        present, before = np.isfinite(x), self._count(name)
        mean = np.where(before > 0, self._peek(name), np.where(present, x, 0))
        count = np.minimum(before + present, 2 * MEMORY)
        moved = mean + np.where(present, trust * (x - mean).clip(-reach, reach), 0) * 2 / (count + 1)
        self.means[name] = np.stack([moved, count], -1)
        return mean

    def _peek(self, name: str, otherwise: Array | float = 0) -> Array:
        if name not in self.means:
            return np.array(otherwise)
        return np.where(self._count(name) > 0, self.means[name][..., 0], otherwise)

    def _count(self, name: str) -> Array:
        return self.means[name][..., 1] if name in self.means else np.array(0)


def _ranked(x: Array) -> Array:
    """Of the numbers along the last axis: the largest, the second, the third and the median."""
    count = np.isfinite(x).sum(-1, keepdims=True)
    places = np.concatenate([np.minimum(np.arange(3), count - 1), (count - 1) // 2], -1)
    return -np.take_along_axis(np.sort(-x), places, -1)


def _weighted_median(x: Array, weights: Array) -> Array:
    order = np.argsort(x)  # NaN comes last
    totals = np.take_along_axis(np.where(np.isfinite(x), weights, 0), order, -1).cumsum(-1)
    middle = (totals < totals[..., -1:] / 2).sum(-1, keepdims=True)
    return np.take_along_axis(x, np.take_along_axis(order, middle, -1), -1)[..., 0]
