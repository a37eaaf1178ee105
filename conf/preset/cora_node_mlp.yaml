# @package _global_
model:
  num_layers: 1
  hidden_channels: 32
  dropout: 0.5
  input_dropout: 0.7

optimizer:
  lr: 0.05
  weight_decay: 0.002
