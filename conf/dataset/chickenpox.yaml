# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: chickenpox
  lookback: 52
  horizon: 1
  mape: false

# For every model alike.
task:
  loss: mse
  anchor: ridge
  scale: global
  steps: 24
  node_embedding: 0
  batch_size: 8
  batches_per_epoch: 10   # training steps between two validations
