# @package _global_
model:
  history: time
  hidden_channels: 32
  num_layers: 2
  aggr: mean
  feed_forward: 2
  residual: none      # feed_forward has a skip of its own
  expand: 1
  d_state: 8
