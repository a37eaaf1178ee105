# @package _global_
model:
  num_hops: 10
  gate: per_node
  input_dropout: 0.85
  input_relu: true
  dropout: 0.3
  update_dropout: 0.5
  self_path: false

optimizer:
  lr: 0.02
  update_lr: 0.001

trainer:
  max_epochs: 300
  patience: 150
