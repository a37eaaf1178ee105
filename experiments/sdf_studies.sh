#!/usr/bin/env bash
# The studies behind docs/findings.md. They share one folder of runs, so a run that two of them need is trained once.
# Sent again, it goes on where it stopped. Further words go to each study, such as size=paper.
set -euo pipefail
runs="${RUNS:-runs/sdf}"
for study in sdf_depth sdf_best_depth sdf_missing_features sdf_overfitting sdf_smoothness sdf_signs sdf_efficiency; do
    python -m graphmamba.study study="$study" runs="$runs" out="$runs/reports/$study" "$@"
done
