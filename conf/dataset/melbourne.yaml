# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: melbourne
  lookback: 12    # the latest hours that the stack reads
  horizon: 24     # a day ahead
  mape: false     # many counts are near zero
  neighbours: 5   # each sensor gets edges from its nearest
