# @package _global_
# The usual preset, with the training of GraphMamba's best one.
task:
  consistency: 0.5
  distance: cross_entropy
  node_dropout: 0.5
  balanced: true

model:
  num_layers: 2
  hidden_channels: 64
  dropout: 0.7
  input_dropout: 0.7

optimizer:
  lr: 0.05
  weight_decay: 0.0005

trainer:
  max_epochs: 300
  patience: null
