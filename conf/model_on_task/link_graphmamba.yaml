# @package _global_
model:
  hidden_channels: 64
  num_hops: 3
  d_state: 4
  gate_mean: 0.5
  dropout: 0.0
  input_dropout: 0.5
  shared_decay: true
