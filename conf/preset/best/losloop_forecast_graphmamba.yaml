# @package _global_
task:
  steps: 6
  batches_per_epoch: 100
  quantiles: [0.1, 0.9]

model:
  hidden_channels: 48
  head_blocks: 2
  head_dropout: 0.2
  d_state: 4
  aggr: gcn
  residual: res

optimizer:
  lr: 0.01
  final_lr_ratio: 0.02

trainer:
  max_epochs: 22
  patience: 10
