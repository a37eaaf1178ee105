# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: collegemsg
  period: 7d
  count: null

# For every model alike. Training has five weeks, so each is a step.
task:
  steps: 1

trainer:
  max_epochs: 30
  patience: null   # the head alone can stall for ten epochs, and then gain
