# @package _global_
# The stack reads the candidates of a window, forwards and backwards.
model:
  history: time
  both_ways: true
  num_layers: 2
  aggr: mean
  residual: res
  norm: layer
  dropout: 0.0
  self_path: true
  transform: true
  zero_init: false
  d_state: 4
  memory: [1, 24]
