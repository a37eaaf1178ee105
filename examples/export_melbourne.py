"""Writes the files of the nightly job in docs/forecasting.md: ``python examples/export_melbourne.py city``.

They hold the City of Melbourne's pedestrian counts, as a user's own tables would.
"""

import argparse
from pathlib import Path

import pandas as pd

from data_pipelines.series.benchmarks import melbourne
from data_pipelines.series.series import Series

# Victoria's public holidays
HOLIDAYS = {
    2021: "01-01 01-26 03-08 04-02 04-03 04-04 04-05 04-25 06-14 09-24 11-02 12-25 12-26 12-27 12-28",
    2022: "01-01 01-03 01-26 03-14 04-15 04-16 04-17 04-18 04-25 06-13 09-22 09-23 11-01 12-25 12-26 12-27",
}


def write_city(series: Series, folder: Path) -> None:
    assert series.places is not None and series.places.coordinates is not None
    folder.mkdir(parents=True, exist_ok=True)
    counts = pd.DataFrame(series.values[..., 0].numpy(), series.times.rename("time"), series.nodes)
    counts.to_csv(folder / "counts.csv", float_format="%.0f")
    places = pd.DataFrame(series.places.coordinates.numpy(), series.nodes, ["latitude", "longitude"])
    places.to_csv(folder / "sensors.csv", index_label="node")
    dates = [f"{year}-{day}" for year, days in HOLIDAYS.items() for day in days.split()]
    pd.DataFrame({"date": dates}).to_csv(folder / "holidays.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_city(melbourne(), parser.parse_args().folder)
