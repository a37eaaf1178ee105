# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: metr_la
  lookback: 12
  horizon: 12
  mape: true
