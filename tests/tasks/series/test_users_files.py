"""What the readers learn from a training table reaches prediction through the saved model alone."""

import numpy as np
import pandas as pd
import pytest

import graphmamba
from tests.commands import refusal

HOURS = pd.date_range("2024-01-01", "2024-02-02 17:00", freq="h")
OPEN = HOURS[(HOURS.hour >= 9) & (HOURS.hour <= 17) & (HOURS.day_of_week < 5)]  # It ends on a Friday.
MONDAY = pd.date_range("2024-02-05 09:00", periods=2, freq="h")


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """A file for each shop, with late stamps. Rain takes 20 off, at once; a promotion adds 10 an hour later."""
    folder, random = tmp_path_factory.mktemp("shops"), np.random.default_rng(0)
    sky = pd.DataFrame(
        {"time": OPEN.append(MONDAY), "sky": [*random.choice(["dry", "rain"], len(OPEN)), "rain", "dry"]}
    )
    for shop in ("north", "south"):
        promoted = np.append(random.random(len(OPEN) - 1) < 0.5, shop == "north")
        sales = 50 - 20 * (sky.sky[:-2] == "rain") + 10 * np.roll(promoted, 1) + random.normal(0, 0.1, len(OPEN))
        times = OPEN + pd.to_timedelta(random.integers(0, 20, len(OPEN)), "s")
        table = pd.DataFrame({"time": times, "sales": sales, "offer": np.where(promoted, "yes", "no")})
        table.to_csv(folder / f"{shop}.csv", index=False)
    settings = "model=ridge", "dataset.lookback=2", "plot=false"
    return folder, sky, graphmamba.fit(f"{folder}/*.csv", *settings, known=sky, run_dir=folder / "run")


def test_the_forecast_is_for_the_next_open_hour_and_uses_the_words(shops):
    folder, sky, model = shops
    forecast = model.predict([folder / "south.csv", folder / "north.csv"], known=sky[-4:])
    assert forecast.time.tolist() == [MONDAY[0]] * 2 and forecast.node.tolist() == ["north", "south"]
    assert forecast.forecast.tolist() == pytest.approx([40, 30], abs=3)

    stream = model.stream()
    rows = {shop: pd.read_csv(folder / f"{shop}.csv") for shop in ("north", "south")}
    for step in (-2, -1):
        snapshot = pd.DataFrame({shop: table.iloc[step] for shop, table in rows.items()}).T
        streamed = stream.update(snapshot.time["north"], snapshot.drop(columns="time"), known=sky)
    pd.testing.assert_frame_equal(streamed, forecast, atol=1e-3)


def test_a_forecast_is_not_written_where_the_pattern_would_read_it(shops):
    folder = shops[0]
    assert "be read as one" in refusal(
        "predict", f"run_dir={folder}/run", f"series={folder}/*.csv", f"out={folder}/f.csv"
    )
