# @package _global_
defaults:
  - override /task: next_event

dataset:
  name: wikipedia

# For every model alike.
trainer:
  max_epochs: 4
