# @package _global_
# The stack reads the candidates of a window, forwards and backwards.
model:
  block: s6
  hidden_channels: 32
  num_hops: 4
  expand: 1
  history: time
  both_ways: true
  aggr: mean
  residual: res
  self_path: true
  transform: true
  d_state: 4
  memory: [1, 24]
