# @package _global_
# A series that is handed to graphmamba.fit.
defaults:
  - override /task: forecast

dataset:
  name: python
  lookback: 12
  horizon: 1
  mape: false
  labels: null
  val_start: null
  test_start: null
  missing_values: null
  known: null
  past: null
  nodes: null
  neighbours: null
  radius: null
  correlation: null
