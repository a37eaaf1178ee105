#!/usr/bin/env bash
# The runs behind docs/results.md, one at a time and on one thread. Sent again, it goes on where it stopped.
set -euo pipefail
runs="${1:-runs/results}"
sweep() { python -m graphmamba.train -m hydra.sweep.dir="$runs" trainer.threads=1 trainer.progress_bar=false plot=false "$@"; }

sweep dataset=losloop,montevideo_bus,chickenpox model=last_value,seasonal,ridge
sweep dataset=chickenpox,montevideo_bus,losloop model=graphmamba,stid,dyngesn,dcrnn,tgcn,evolvegcn seed=0,1,2
sweep dataset=cora,citeseer,pubmed model=graphmamba,gcn,mlp seed=0,1,2,3,4
sweep dataset=cora,citeseer,pubmed model.update=none,mamba_reset,gru seed=0,1,2,3,4
python -m graphmamba.compare runs="$runs" out="$runs/report" "baseline='model=graphmamba,model.update=mamba'"
