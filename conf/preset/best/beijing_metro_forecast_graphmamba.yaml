# @package _global_
task:
  cycles: [20, 4]
  disturbed: 0.0

optimizer:
  weight_decay: 0.1

trainer:
  max_epochs: 20
  patience: 20
