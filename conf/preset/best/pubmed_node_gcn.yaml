# @package _global_
# The training of GraphMamba's best preset.
task:
  feature_weights: true
  consistency: 2.0
  distance: squared
  temperature: 0.2
  node_dropout: 0.5

model:
  num_layers: 2
  hidden_channels: 32
  norm: batch
  dropout: 0.5
  input_dropout: 0.6

optimizer:
  lr: 0.2
  final_lr_ratio: 0.25
  weight_decay: 0.002

trainer:
  max_epochs: 300
  patience: null
