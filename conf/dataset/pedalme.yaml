# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: pedalme
  lookback: 4
  horizon: 1
  mape: false
