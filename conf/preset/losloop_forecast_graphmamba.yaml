# @package _global_
task:
  steps: 6
  batches_per_epoch: 100

model:
  hidden_channels: 48
  head_blocks: 1
  head_dropout: 0.15
  d_state: 4
  aggr: gcn
  residual: res

optimizer:
  lr: 0.01
  final_lr_ratio: 0.03

trainer:
  max_epochs: 14
