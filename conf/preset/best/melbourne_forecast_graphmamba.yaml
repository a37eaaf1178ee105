# @package _global_
trainer:
  max_epochs: 30
  patience: 30
