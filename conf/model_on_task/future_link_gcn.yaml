# @package _global_
model:
  hidden_channels: 32
  residual: res
  gate: encoder
  dropout: 0.1
  input_dropout: 0.0
