# @package _global_
# The usual network, trained five times as long. GraphMamba and GCN train alike.
model:
  hidden_channels: 68
  num_layers: 5

task:
  batch_size: 64

optimizer:
  name: muon
  lr: 0.01
  weight_decay: 0.03
  final_lr_ratio: 0.02

trainer:
  max_epochs: 40
