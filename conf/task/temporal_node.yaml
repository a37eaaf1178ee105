# @package _global_
task:
  name: temporal_node
  objective: null           # classification, or regression for quantities; null: as the labels show
  select_by: average_precision   # of the classes but the commonest; or auroc, accuracy, loss; for regression mae, rmse, r2, or else loss
  steps: 8                  # snapshots per step of training; the state goes on between steps, gradients do not
  chunk: 256                # in place of steps, for labels on events: events per step of training
  output_limit: 10.0        # for labels on events, the scans' outputs are clipped at this size; null: never
  embedding: 32             # channels of a node's output, and of the head
  activity_features: true   # over events, the head reads each node's decayed counts
  robust: true              # a few far values cannot move the mean and deviation that scale the inputs
  node_order: readings      # a series' nodes are ordered by their readings before the test, so names change nothing; name: by name
  calibrate: null           # false: serve the network as it is, with no blend and no threshold for a rare class; null: true, except on benchmarks
  dropout: 0.1              # in the head

optimizer:
  lr: 0.005
  weight_decay: 0.0

trainer:
  max_epochs: 20
  patience: 10
  gradient_clip: 1.0
