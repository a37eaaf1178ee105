#!/usr/bin/env bash
# The runs on events in docs/results.md, the most important first, on one thread each. Sent again, it goes on.
set -euo pipefail
runs="${1:-runs/event_results}"
export OMP_NUM_THREADS=1
sweep() { python -m graphmamba.train -m hydra.sweep.dir="$runs" trainer.progress_bar=false plot=false "$@"; }
cost() { [ -e "$runs/$1.txt" ] || { python -m experiments.event_costs "$1" >"$runs/$1.part" && mv "$runs/$1".{part,txt}; }; }
logs() { sweep dataset=uci,enron,wikipedia "$@"; }
weekly=dataset=collegemsg,bitcoin_otc three=seed=0,1,2

logs $three  # each run scores the rules too
sweep dataset=enron model=edgebank
sweep dataset=uci,bitcoin_otc task=next_event model=activity
logs model.update=mamba_reset $three
logs model=head $three
logs model.update=gru $three
cost epochs

sweep $weekly $three
sweep $weekly model=edgebank,activity,pair_counts
sweep dataset=bitcoin_otc task=next_event $three
cost serving
cost large

sweep dataset=bitcoin_otc dataset.period=null task=temporal_node model.update=mamba,mamba_reset,gru $three
sweep dataset=bitcoin_otc dataset.period=null task=temporal_node model=head $three
sweep $weekly model.update=mamba_reset,gru $three
sweep $weekly model=head $three
sweep dataset=bitcoin_otc task=next_event model.update=mamba_reset,gru $three
sweep dataset=bitcoin_otc task=next_event model=head $three
logs model=tgn $three
python -m graphmamba.compare runs="$runs" out="$runs/report" "baseline='model=graphmamba,model.update=mamba'"
