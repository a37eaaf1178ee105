#!/usr/bin/env bash
# The job of docs/nightly.md beside ridge, with the time and the peak memory of each command.
set -euo pipefail
folder="${1:-runs/nightly}"
python examples/make_city.py "$folder"
cd "$folder"
timed() {
    python -c 'import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
print(f"{time.monotonic() - start:.1f} s, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.2f} GiB\n")' "$@"
}
known="known=[weather.csv,holidays.csv]"
job=(dataset=csv dataset.series=load.csv dataset.timezone=Europe/Berlin "dataset.missing_values=[-999]" "dataset.$known"
    dataset.nodes=sensors.csv dataset.neighbours=8 dataset.horizon=24 "task.quantiles=[0.1,0.9]" overwrite=true)

timed python -m graphmamba.train "${job[@]}" dataset.lookback=24 task.anchor=seasonal trainer.progress_bar=false run_dir=model
timed python -m graphmamba.train "${job[@]}" dataset.lookback=168 model=ridge run_dir=ridge
timed python -m graphmamba.backtest run_dir=model out=nightly.csv
timed python -m graphmamba.predict run_dir=model series=load.csv "$known" out=tomorrow.csv
