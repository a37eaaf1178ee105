# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: generated_series
  lookback: 12
  horizon: 3
  mape: false
  nodes: 20
  steps: 1000
