# @package _global_
model:
  num_layers: 3
  residual: res
  dropout: 0.3
  update_dropout: 0.1

trainer:
  max_epochs: 25
  patience: 10
