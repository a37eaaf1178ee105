# @package _global_
model:
  block: s6
  num_layers: 1
  norm: none
  zero_init: true
  expand: 1
  num_hops: 3
  d_state: 4
  gate_mean: 0.5
  input_dropout: 0.5
  shared_decay: true
