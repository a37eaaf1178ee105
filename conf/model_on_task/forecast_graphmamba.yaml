# @package _global_
model:
  block: s6
  hidden_channels: 32
  num_hops: 4
  d_state: 8
  expand: 1
  history: time
  num_layers: 1
  aggr: mean
  self_path: true
  transform: true
  memory: [1, 24]
  rotate: true

optimizer:
  name: muon
  lr: 0.01
  weight_decay: 0.03
  final_lr_ratio: 0.01

trainer:
  max_epochs: 10
  gradient_clip: 1.0
