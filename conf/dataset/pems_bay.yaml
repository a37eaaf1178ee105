# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: pems_bay
  lookback: 12
  horizon: 12
  mape: true
