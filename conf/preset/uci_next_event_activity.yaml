# @package _global_
# The latest few events count most: this falls to 1/e in 3.6 events.
model:
  decay: 1.0e-12
