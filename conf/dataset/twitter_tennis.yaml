# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: twitter_tennis
  lookback: 8
  horizon: 1
  mape: false
