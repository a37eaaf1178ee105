# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: montevideo_bus
  lookback: 24
  horizon: 1
  mape: false
