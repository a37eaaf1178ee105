# @package _global_
task:
  batch_size: 8
  batches_per_epoch: 100

model:
  hidden_channels: 48

trainer:
  max_epochs: 24
  patience: 8
