# @package _global_
model:
  history: time
  num_layers: 2
  aggr: mean
  residual: res
  norm: layer
  dropout: 0.1
  self_path: true
  transform: true
  zero_init: false
