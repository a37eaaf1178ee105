# @package _global_
model:
  hidden_channels: 32
  num_layers: 12
  residual: res
  norm: batch
  dropout: 0.2
  input_dropout: 0.0

optimizer:
  lr: 0.04
  weight_decay: 0.0

trainer:
  max_epochs: 800
  patience: 200
  gradient_clip: 1.0
