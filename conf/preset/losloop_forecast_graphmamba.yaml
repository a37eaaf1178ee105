# @package _global_
task:
  steps: 4
  time_embedding: 16
  batch_size: 6
  batches_per_epoch: 100

model:
  hidden_channels: 48
  num_layers: 1
  head_blocks: 2
  head_dropout: 0.1
  d_state: 4
  aggr: gcn

optimizer:
  lr: 0.01

trainer:
  max_epochs: 20
  patience: 8
