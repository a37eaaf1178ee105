# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: chickenpox
  lookback: 52
  horizon: 1
  mape: false
