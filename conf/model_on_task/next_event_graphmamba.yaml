# @package _global_
model:
  history: time
  aggr: mean
  residual: res
  norm: layer
  dropout: 0.0
  self_path: true
  transform: true
  zero_init: false
  d_state: 4
  d_conv: 1
  memory: [1, 30]
