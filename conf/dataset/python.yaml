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
