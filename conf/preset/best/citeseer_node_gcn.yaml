# @package _global_
# The usual preset, with the training of GraphMamba's best one.
task:
  consistency: 1.0
  temperature: 0.3
  node_dropout: 0.5

model:
  num_layers: 1
  hidden_channels: 64
  dropout: 0.2
  input_dropout: 0.7

optimizer:
  lr: 0.05
  weight_decay: 0.002

trainer:
  max_epochs: 500
  patience: null
