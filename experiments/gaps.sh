#!/usr/bin/env bash
# The runs behind "Filling gaps" in docs/results.md, on one thread and the most important first. Sent again, it goes on.
set -euo pipefail
runs="${1:-runs/gaps}"
export OMP_NUM_THREADS=1
sweep() {
    python -m graphmamba.train -m hydra.sweep.dir="$runs/$1" task=impute "task.quantiles=[0.1,0.9]" \
        trainer.progress_bar=false plot=false "${@:2}"
}
trap 'python -m experiments.gap_scores "$runs" > "$runs/gaps.csv"' EXIT
melbourne=(dataset=melbourne dataset.neighbours=null)  # the edges that a user's file would get

# The runs in "first" also look for added faults. Every run scores the simple rules.
sweep first dataset=aqi36 seed=0
sweep more dataset=aqi36 seed=1,2
sweep first "${melbourne[@]}" seed=0
sweep more dataset=losloop seed=0
sweep more dataset=aqi36 model.update=mamba_reset,gru seed=0
sweep more dataset=aqi36 "task.left_out=['001003','001009','001015','001021','001027','001033']" seed=0
sweep first dataset=aqi36 model=ridge,autoregression
sweep first "${melbourne[@]}" model=ridge,autoregression
if [ ! -e "$runs/suspects.csv" ]; then
    python -m experiments.suspects "$runs"/first/*/ > "$runs/suspects.part"
    mv "$runs/suspects.part" "$runs/suspects.csv"
fi

sweep more "${melbourne[@]}" seed=1,2
sweep more dataset=losloop seed=1,2
for seed in 0 1 2; do
    sweep more dataset=aqi36 model.update=mamba_reset,gru seed=$seed
    sweep more "${melbourne[@]}" model.update=mamba_reset,gru seed=$seed
    sweep more dataset=losloop model.update=mamba_reset,gru seed=$seed
done
