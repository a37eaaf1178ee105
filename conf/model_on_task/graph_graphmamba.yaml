# @package _global_
model:
  block: s6
  hidden_channels: 32
  zero_init: true
  expand: 1
  history: depth      # hops would smooth a node's own features away before the first layer
  num_layers: 3
  num_hops: 3
  aggr: sum
  residual: res
  aggr_norm: batch
  dropout: 0.2
  aggr_dropout: 0.2
  self_path: true
  transform: true
  d_state: 4
  d_conv: 1
  shared_decay: true

optimizer:
  update_lr: 0.001
