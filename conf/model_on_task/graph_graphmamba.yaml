# @package _global_
model:
  num_layers: 2
  num_hops: 3
  norm: layer
  dropout: 0.0
  input_relu: true
  self_path: true
  transform: true
  zero_init: false
