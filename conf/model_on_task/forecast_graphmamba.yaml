# @package _global_
model:
  history: time
  num_layers: 1
  aggr: mean
  norm: layer
  dropout: 0.0
  self_path: true
  transform: true
  zero_init: false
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
