"""Writes the files of the nightly job in docs/nightly.md: ``python examples/make_city.py city``.

They are made up: a year of hourly loads that follow the day, the week, the weather and holidays, with noise that
neighbours share. Some sensors join late, one dies, and all have gaps.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

ZONE = "Europe/Berlin"
HOLIDAYS = ["01-01", "03-08", "04-18", "04-21", "05-01", "05-29", "06-09", "10-03", "10-31", "11-19", "12-25", "12-26"]


def drift(random: np.random.Generator, shape: tuple[int, ...], hours: float) -> np.ndarray:
    """Noise of deviation 1 that forgets itself in about so many hours."""
    kept = np.exp(-1 / hours)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=shape), axis=0)


def bump(hour: np.ndarray, peak: np.ndarray | float, width: float) -> np.ndarray:
    return np.exp((np.cos(2 * np.pi * (hour - peak) / 24) - 1) / width)


def write_city(folder: Path, sensors: int = 400, days: int = 365) -> None:
    random = np.random.default_rng(0)
    end = pd.Timestamp("2026-01-01", tz=ZONE)
    times = pd.date_range(end - pd.DateOffset(days=days), end + pd.DateOffset(days=2), freq="h", inclusive="left")
    steps, hour, year = len(times), times.hour.to_numpy()[:, None], 2 * np.pi * times.day_of_year.to_numpy() / 365
    temperature = 10 - 10 * np.cos(year - 0.3) + 6 * bump(hour[:, 0], 15, 1) + 4 * drift(random, (steps,), 40)
    holidays = pd.to_datetime([f"{number}-{day}" for number in (2025, 2026) for day in HOLIDAYS])
    free = ((times.day_of_week >= 5) | times.tz_localize(None).normalize().isin(holidays))[:, None]

    place, kind = random.random((sensors, 2)), random.choice(["homes", "offices", "industry"], sensors)
    morning, evening = random.normal(7.5, 0.7, sensors), random.normal(19, 0.7, sensors)
    shapes = {
        "homes": 0.5 + 0.4 * bump(hour, morning + 2.5 * free, 0.1) + 0.7 * bump(hour, evening, 0.2),
        "offices": 0.4 + (1.2 - free) * bump(hour, morning + 5, 0.5),
        "industry": 1 - 0.4 * free + 0.3 * bump(hour, morning + 4, 1),
    }
    usual = sum(shape * (kind == name) for name, shape in shapes.items())
    cold, hot = np.maximum(14 - temperature, 0)[:, None], np.maximum(temperature - 22, 0)[:, None]
    weather = 1 + random.uniform(0, 0.04, sensors) * cold + random.uniform(0, 0.05, sensors) * hot
    nearness = np.exp(-np.square(place - random.random((30, 1, 2))).sum(2) / 0.03)
    shared = drift(random, (steps, 30), 15) @ (nearness / np.linalg.norm(nearness, axis=0))
    noise = 0.06 * shared + 0.03 * drift(random, (steps, sensors), 200) + 0.05 * random.normal(size=(steps, sensors))
    load = (random.lognormal(4, 0.6, sensors) * usual * weather * np.exp(noise)).round(1)

    load[random.random(load.shape) < 0.002] = -999
    load[drift(random, load.shape, 30) > 2.2] = np.nan
    late = max(sensors // 10, 1)
    load[: steps // 2, -late:] = np.nan  # added in mid-year
    load[: steps * 9 // 10, -1] = np.nan  # and one near its end
    load[steps * 19 // 20 :, 0] = np.nan

    names, local = [f"S{number:03}" for number in range(sensors)], times.tz_localize(None).rename("time")
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(load, local, names)[times < end].to_csv(folder / "load.csv")
    forecast = temperature + drift(random, (steps,), 12)  # as it was issued, so with its error
    pd.DataFrame({"temperature": forecast.round(1)}, local).to_csv(folder / "weather.csv")
    pd.DataFrame({"date": holidays}).to_csv(folder / "holidays.csv", index=False)
    latitude, longitude = (place * [0.3, 0.5] + [52.35, 13.15]).round(5).T
    table = pd.DataFrame({"node": names, "latitude": latitude, "longitude": longitude, "kind": kind})
    table.to_csv(folder / "sensors.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sensors", type=int, default=400)
    parser.add_argument("--days", type=int, default=365)
    write_city(**vars(parser.parse_args()))
