# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: delayed_copy
  lookback: 12   # the latest steps that the stack reads
  horizon: 1     # steps that a forecast gives
  mape: false    # readings have either sign
  nodes: 20      # on a ring
  steps: 2000    # of the generated series
