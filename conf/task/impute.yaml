# @package _global_
task:
  name: impute
  steps: 48              # of the window that the stack reads; its inputs sum up the steps far beyond it
  seasons: null          # in steps, such as [24,168]; [] for none; null: from the calendar, or the autocorrelation
  peers: 12              # how many of the most alike other series a regression reads
  readings_only: false   # for experiments: true gives the network no estimates, so it must find the history itself
  node_embedding: 8      # learned channels per node
  hidden_share: 0.2      # of the readings, that training hides
  left_out: null         # names of nodes whose readings the model never sees, and is scored on as mae_left_out
  loss: mae              # mae or mse; also the validation score that picks the epoch
  quantiles: null        # levels such as [0.1,0.9], calibrated on the validation period for each length of gap
  bounds: auto           # [lowest,highest] of any filled value, null for no limit; auto: counts are not negative
  node_order: readings   # a table's nodes are ordered by their training readings, so names change nothing; name: by name
  batch_cells: 6000      # nodes × steps in a batch
  batches_per_epoch: null   # training steps between two validations; null: four passes, from 20 to 100 steps

optimizer:
  name: muon
  lr: 0.01
  weight_decay: 0.03
  final_lr_ratio: 0.01

trainer:
  max_epochs: 12
  patience: null
  gradient_clip: 1.0
