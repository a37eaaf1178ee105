# @package _global_
task:
  steps: 6
  batch_size: 8
  batches_per_epoch: 100

trainer:
  max_epochs: 24
  patience: 8
