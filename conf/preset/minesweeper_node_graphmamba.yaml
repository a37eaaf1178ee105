# @package _global_
model:
  history: single
  num_layers: 12
  aggr: mean
  residual: res
  norm: layer
  aggr_norm: batch
  self_path: true
  transform: true
  d_state: 1
  d_conv: 1
  dropout: 0.0
  update_dropout: 0.4
  aggr_dropout: 0.4

optimizer:
  lr: 0.04
  update_lr: 0.005
  weight_decay: 0.0

trainer:
  max_epochs: 800
  patience: null
  gradient_clip: 1.0
