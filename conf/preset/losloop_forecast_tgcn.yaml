# @package _global_
task:
  steps: 6
  batch_size: 2
  batches_per_epoch: 100

optimizer:
  lr: 0.01

trainer:
  max_epochs: 12
