# @package _global_
task:
  steps: 6
  quantiles: [0.1, 0.9]

model:
  d_state: 4

optimizer:
  weight_decay: 0.1

trainer:
  max_epochs: 25
  patience: 25
