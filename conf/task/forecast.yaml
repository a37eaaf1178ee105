# @package _global_
task:
  name: forecast
  steps: null            # steps that the network reads, if fewer than dataset.lookback
  serving: window        # window: read the latest steps anew; state: carry the scan's state through the series
  anchor: last_value     # the forecast whose error is learned: last_value, seasonal, ridge or none
  calendar: true         # time of day, day of the week, and each node's seasonal mean as inputs
  node_embedding: 16     # learned channels per node
  time_embedding: 0      # learned channels per time of day
  scale: node            # standardise each node apart, or all together: global
  loss: mae              # mae or mse; also the validation score that picks the epoch
  quantiles: null        # levels such as [0.1,0.9], calibrated on the validation period
  bounds: auto           # [lowest,highest] of any forecast, null for no limit; auto: counts are never negative
  robust: true           # wild readings count as missing, and the network's inputs are bounded
  batch_size: 4          # chunks per step and process
  batches_per_epoch: 50
  max_val_windows: 200   # evenly spaced forecasts that pick the epoch; the reported score uses all

optimizer:
  lr: 0.005
  weight_decay: 0.0
  final_lr_ratio: 0.05

trainer:
  max_epochs: 15
  patience: 5
  gradient_clip: 5.0
