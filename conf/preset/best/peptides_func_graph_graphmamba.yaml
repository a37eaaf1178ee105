# @package _global_
# The usual network, trained five times as long. GraphMamba and GCN train alike.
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
  running_mean: true
  shared_decay: false

task:
  batch_size: 64

optimizer:
  name: muon
  lr: 0.01
  update_lr: null
  weight_decay: 0.03
  final_lr_ratio: 0.02

trainer:
  max_epochs: 40
