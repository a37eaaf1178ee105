# @package _global_
model:
  history: depth
  num_layers: 4
  aggr: sum
  aggr_norm: batch
  residual: res
  d_state: 2
  d_conv: 1
  zero_init: true
  input_relu: false
  dropout: 0.0
  aggr_dropout: 0.0
  shared_decay: false

optimizer:
  lr: 0.01
  update_lr: 0.005
