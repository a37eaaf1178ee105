# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: montevideo_bus
  lookback: 24
  horizon: 1
  mape: false

# For every model alike.
task:
  loss: mse
  anchor: ridge
  scale: global
  steps: 8
  batch_size: 2
  batches_per_epoch: 30
