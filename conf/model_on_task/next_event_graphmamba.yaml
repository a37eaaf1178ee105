# @package _global_
model:
  block: s6
  hidden_channels: 32
  num_layers: 1
  num_hops: 4
  expand: 1
  history: time
  aggr: mean
  residual: res
  self_path: true
  transform: true
  d_state: 4
  d_conv: 1
  memory: [1, 30]
