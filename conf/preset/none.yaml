# No preset: for ablations, where one arm's tuning must not favour it.
