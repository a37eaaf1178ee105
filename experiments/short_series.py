"""The default forecaster with an 80 % interval on five real sensor networks, from quarters to five minutes.

    python -m experiments.short_series <folder of the data> [--development] [model.update=gru ...]

It prints a CSV row for each network. With ``--development`` the test period is cut off first and the rest is split
anew, so that settings can be compared without reading a test score. docs/data.md says where the files come from.
"""

import argparse
import contextlib
import csv
import io
import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import graphmamba

COLUMNS = "network settings blend val_mae mae model_alone best_rule best_rule_mae coverage width".split()  # noqa: SIM905


def water(folder: Path) -> pd.DataFrame:
    table = pd.read_excel(folder / "InflowData.xlsx", index_col=0)[-8760:]
    # The rows are hours of local time, one of which is missing in spring and repeated in autumn.
    first = pd.to_datetime(table.index[0], dayfirst=True).tz_localize("Europe/Rome")
    return table.set_axis(pd.date_range(first, periods=len(table), freq="h"))


def homes(folder: Path) -> pd.DataFrame:
    table = pd.DataFrame({x.stem: pd.read_csv(x)["non_shiftable_load"] for x in sorted(folder.glob("*.csv"))})
    return table.set_axis(pd.date_range("2016-07-31 23:00", periods=len(table), freq="h"))


def tweets(folder: Path) -> pd.DataFrame:
    table = pd.DataFrame({x.stem: pd.read_csv(x)["value"][:15_800] for x in sorted(folder.glob("*.csv"))})
    return table.set_axis(pd.date_range("2015-02-26 21:40", periods=len(table), freq="5min"))


def flu(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "target-hospital-admissions.csv", dtype={"location": str}, parse_dates=["date"])
    return rows.pivot(index="date", columns="location", values="value").drop(columns="US")


def tourism(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "australia_tourism.csv", parse_dates=["date_time"])
    return rows.groupby(["date_time", rows["State"] + ", " + rows["Purpose"]])["Trips"].sum().unstack()


NETWORKS: dict[Callable[[Path], pd.DataFrame], int] = {water: 24, homes: 24, tweets: 12, flu: 4, tourism: 4}  # horizons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds the folders water, homes, tweets, flu and tourism")
    parser.add_argument("settings", nargs="*", help="further words for the training command")
    parser.add_argument("--development", action="store_true", help="leave the test period out")
    parser.add_argument("--only", nargs="*", help="some of the networks")
    parser.add_argument("--runs", type=Path, default=Path("runs/short_series"), help="finished runs are not repeated")
    arguments = parser.parse_args()

    rows = csv.writer(sys.stdout, lineterminator="\n")
    rows.writerow(COLUMNS)
    for read, horizon in NETWORKS.items():
        if arguments.only and read.__name__ not in arguments.only:
            continue
        table = read(arguments.data / read.__name__).rename_axis(index="time", columns=None)
        table = table[: int(0.8 * len(table))] if arguments.development else table
        folder = arguments.runs / "_".join(
            [read.__name__, *["development"] * arguments.development, *arguments.settings]
        )
        words = f"dataset.horizon={horizon}", "task.quantiles=[0.1,0.9]", "plot=false", "trainer.progress_bar=false"
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            graphmamba.fit(table, *words, *arguments.settings, "resume=true", run_dir=folder)
        metrics = json.loads((folder / "metrics.json").read_text())
        test, rules = metrics["test"], {name: x["mae"] for name, x in metrics["references"]["test"].items()}
        alone = rules.pop("model_alone", test["mae"])
        best = min(rules, key=rules.__getitem__)  # in hindsight, which favours the rules
        blend = " ".join(f"{x['share']} {x['rule']}" for x in metrics["blend"])
        row = [read.__name__, " ".join(arguments.settings), blend, metrics["val"]["mae"], test["mae"], alone, best]
        row += [rules[best], test["coverage"], test["width"]]
        rows.writerow(f"{x:.5g}" if isinstance(x, float) else x for x in row)


if __name__ == "__main__":
    main()
