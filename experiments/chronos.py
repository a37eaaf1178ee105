"""Scores Chronos-2, zero-shot, and finished runs on the same sample of Melbourne's test origins.

    pip install chronos-forecasting
    python -m experiments.chronos <run folder> ...

Chronos-2 (Ansari et al., 2025) reads eight weeks of all sensors together. It takes many seconds for one forecast on a
CPU, hence the sample, and its forecasts are kept in a file. It may have seen these public counts in pretraining.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

import graphmamba
from data_pipelines.series.benchmarks import melbourne
from graphmamba.tasks.series.forecast.origins import origins_of
from graphmamba.tasks.series.forecast.predictor import ForecastPredictor

HORIZON, CONTEXT = 24, 8 * 168
STRIDE = 193  # a week, a day and an hour, so the origins fall on every weekday and at different hours


def chronos_forecasts(counts: Tensor, origins: list[int]) -> dict[str, Tensor]:
    """The median forecasts ``[origins, horizon, nodes]``, and the CPU seconds that one takes."""
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    start, medians = time.process_time(), []
    for origin in origins:
        context = counts[origin + 1 - CONTEXT : origin + 1].T.float()
        quantiles, _ = pipeline.predict_quantiles([context], prediction_length=HORIZON, quantile_levels=[0.5])
        medians.append(quantiles[0][..., 0].T)
    return {"forecasts": torch.stack(medians), "seconds": torch.tensor((time.process_time() - start) / len(origins))}


def run_forecasts(run: Path, table: pd.DataFrame, origins: list[int]) -> dict[str, Tensor]:
    """The same for a run. The time is that of ``predict`` on a DataFrame, reading and checking it included."""
    trained = graphmamba.load(run)
    assert isinstance(trained, ForecastPredictor)
    trained.predict(table[: origins[0] + 1])  # loads the kernels
    start = time.process_time()
    tables = [trained.predict(table[origin + 1 - trained.history : origin + 1]) for origin in origins]
    seconds = (time.process_time() - start) / len(origins)
    forecasts = torch.stack([torch.tensor(each["forecast"].to_numpy()).view(HORIZON, -1) for each in tables])
    return {"forecasts": forecasts, "seconds": torch.tensor(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", type=Path, help="finished runs on dataset=melbourne")
    parser.add_argument("--kept", type=Path, default=Path("runs/chronos.safetensors"), help="Chronos-2's forecasts")
    arguments = parser.parse_args()

    series = melbourne()
    counts, origins = series.values[..., 0], origins_of(series, 1, HORIZON)["test"][::STRIDE].tolist()
    if not arguments.kept.exists():
        arguments.kept.parent.mkdir(parents=True, exist_ok=True)
        save_file(chronos_forecasts(counts, origins), arguments.kept)
    table = pd.DataFrame(counts.numpy(), series.times.rename("time"), series.nodes).reset_index()
    results = {"amazon/chronos-2": load_file(arguments.kept)}
    results |= {str(run): run_forecasts(run, table, origins) for run in arguments.runs}

    actual = torch.stack([counts[origin + 1 : origin + 1 + HORIZON] for origin in origins])
    print("model,origins,mae,seconds")
    for name, result in results.items():
        print(f"{name},{len(origins)},{(result['forecasts'] - actual).abs().nanmean():.2f},{result['seconds']:.3f}")


if __name__ == "__main__":
    main()
