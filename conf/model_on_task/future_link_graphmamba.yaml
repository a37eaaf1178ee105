# @package _global_
model:
  block: s6
  hidden_channels: 32
  num_hops: 4
  d_state: 8
  expand: 1
  history: time
  aggr: mean
  residual: res
  dropout: 0.1
  self_path: true
  transform: true
