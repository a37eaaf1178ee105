# @package _global_
task:
  node_dropout: 0.5

model:
  gate: per_node
  d_state: 4
  update_dropout: 0.5
  num_hops: 16
  history_length: 4
  gate_mean: 4.0
  input_dropout: 0.5
  dropout: 0.0
  head_dropout: 0.5
  self_path: false
  shared_decay: false

optimizer:
  lr: 0.02
  update_lr: 0.001

trainer:
  max_epochs: 300
