# @package _global_
model:
  history: time
  num_layers: 2
  aggr: mean
  norm: layer
  dropout: 0.0
  self_path: true
  transform: true
  zero_init: false
