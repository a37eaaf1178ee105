# @package _global_
task:
  name: graph
  objective: null   # classification, or regression for quantities; null: by the labels
  select_by: loss   # or accuracy or auroc; where graphs have several labels, average_precision; for regression mae, rmse or r2
  calibrate: null   # false: serve the network as it is, with no blend and no threshold for a rare class; null: true, except on benchmarks
  batch_size: 32    # graphs per step
  embedding: 64     # channels per node that are pooled
  dropout: 0.0      # in the MLP that reads the pooled channels

optimizer:
  lr: 0.005
  weight_decay: 0.0

trainer:
  max_epochs: 50
  patience: 20
  gradient_clip: 1.0
