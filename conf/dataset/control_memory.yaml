# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: control_memory
  lookback: 12
  horizon: 1
  mape: false
  nodes: 20
  steps: 2000

# For every model alike.
task:
  loss: mse
  anchor: none
  scale: global
  node_embedding: 0
