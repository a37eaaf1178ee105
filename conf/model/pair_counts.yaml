name: pair_counts
decay: 0.7   # per snapshot
