# @package _global_
model:
  num_hops: 6
  gate: per_node
  input_dropout: 0.7
  self_path: false

optimizer:
  lr: 0.02
  update_lr: 0.002
