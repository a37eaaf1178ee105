#!/usr/bin/env bash
# The searches behind the presets of the baselines that come nearest to GraphMamba. They read validation data only.
set -euo pipefail
runs="${1:-runs/baseline_search}"
search() {
    local dataset="$1" model="$2" trials="$3"
    shift 3
    python -m graphmamba.train -m hydra/sweeper=optuna hydra.sweeper.n_trials="$trials" hydra.sweeper.n_jobs=1 \
        hydra.sweep.dir="$runs/${dataset}_$model" dataset="$dataset" model="$model" seed=1000 \
        trainer.threads=1 trainer.progress_bar=false plot=false "$@"
}

for dataset in cora citeseer pubmed; do
    for model in gcn mlp; do
        search "$dataset" "$model" 30 preset=none model.num_layers=1,2,3 model.hidden_channels=16,32,64 \
            model.dropout=0.2,0.5,0.7 model.input_dropout=0.2,0.5,0.7,0.85 \
            optimizer.lr=0.01,0.02,0.05 optimizer.weight_decay=0.0001,0.0005,0.002
    done
done
search losloop stid 13 task.steps=6,12 task.batch_size=8 task.batches_per_epoch=100 trainer.max_epochs=24 \
    trainer.patience=8 preset=none model.hidden_channels=32,48 model.num_layers=2,3,4 model.dropout=0.05,0.15,0.3 \
    optimizer.lr=0.003,0.005,0.01
