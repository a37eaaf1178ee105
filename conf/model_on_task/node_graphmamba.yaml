# @package _global_
model:
  block: s6
  hidden_channels: 32
  num_layers: 1
  norm: none
  dropout: 0.5
  num_hops: 4
  zero_init: true
  d_state: 8
  expand: 1
  self_path: true     # so that edges which say nothing do not drown a node's own features
  input_dropout: null # 0.5 on a bag of words, which says the same thing many times over, and none on other features
  shared_decay: true

optimizer:
  update_lr: 0.003    # at the full rate, the block learns a few labels by heart
