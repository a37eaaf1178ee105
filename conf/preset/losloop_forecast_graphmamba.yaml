# @package _global_
task:
  steps: 6
  batches_per_epoch: 100

model:
  hidden_channels: 48
  d_state: 4
  aggr: gcn
  residual: res

optimizer:
  lr: 0.01

trainer:
  max_epochs: 12
