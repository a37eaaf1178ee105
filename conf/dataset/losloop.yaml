# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: losloop
  lookback: 12
  horizon: 12
  mape: true
