# @package _global_
task:
  name: recording
  objective: null   # classification, or regression for quantities; null: by the labels
  select_by: loss   # or accuracy or auroc; for several flags, average_precision; for regression mae, rmse or r2
  loss: mse         # for regression: mse, which turns linear beyond 3 standard deviations, or mae
  calibrate: null   # false: serve the network as it is, with no blend and no threshold for a rare class; null: true, except on benchmarks
  batch_size: 16    # the most recordings per step; fewer if they are large
  patch: null       # consecutive steps that the network reads as one; null: as many as bring a usual recording down to 64
  embedding: 64     # channels per node and step that are pooled
  node_embedding: 8 # channels that are learned for each node that is known by name
  pooling: [mean, max]   # over each node's steps: one or more of mean, sum, max and attention
  dropout: 0.0      # in the MLP that reads the pooled channels

optimizer:
  name: muon
  lr: 0.01
  final_lr_ratio: 0.01
  weight_decay: 0.03

trainer:
  max_epochs: 30
  patience: 20
  gradient_clip: 1.0
