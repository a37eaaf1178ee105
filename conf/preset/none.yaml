# @package _global_
# No preset: for ablations, where one arm's tuning must not favour it.
