# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: england_covid
  lookback: 8
  horizon: 1
  mape: false
