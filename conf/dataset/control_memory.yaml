# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: control_memory
  lookback: 12
  horizon: 1
  mape: false
  nodes: 20     # the number of nodes to generate
  steps: 2000   # the number of steps to generate

# For every model alike.
task:
  loss: mse
  anchor: none
  scale: global
  node_embedding: 0
