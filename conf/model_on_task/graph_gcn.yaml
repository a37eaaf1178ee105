# @package _global_
model:
  num_layers: 3
  residual: res
  norm: batch
  gate: encoder
  dropout: 0.0
  input_dropout: 0.0
