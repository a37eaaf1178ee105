# @package _global_
# The high rate and decay are there for the feature weights: they select the words that matter within 300 epochs.
task:
  feature_weights: true
  consistency: 2.0
  distance: squared
  temperature: 0.2
  node_dropout: 0.5
  balanced: true

model:
  gate: per_node
  gate_mean: 1.5
  norm: layer   # at this rate the states grow large, and the block diverges without it
  aggr: none
  aggr_norm: batch
  d_state: 4
  update_dropout: 0.5
  hidden_channels: 32
  num_hops: 8
  history_length: 2
  input_dropout: 0.6
  dropout: 0.0
  head_dropout: 0.8
  self_path: false
  shared_decay: false

optimizer:
  lr: 0.2
  final_lr_ratio: 0.25
  gate_lr: 0.01
  update_lr: 0.002
  weight_decay: 0.002

trainer:
  max_epochs: 300
  patience: null
