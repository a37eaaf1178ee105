# @package _global_
# "Applying Mamba to GNNs" (Shivottam, 2024): Linear, Mamba, aggregate, Linear, on a sequence of length 1.
# Its switches are model.norm, model.skip with model.residual, and model.self_path.
defaults:
  - graphmamba@model

model:
  name: original
  block: s6
  dropout: 0.5
  num_hops: 4
  history: single
  residual: res
  input_dropout: 0.5
  head_dropout: 0.5
  transform: true

optimizer:
  name: radam
  lr: 0.01
  final_lr_ratio: 0.01

# RAdam takes hundreds of steps to warm up, and an epoch is one step.
trainer:
  max_epochs: 1000
  patience: 200
