# @package _global_
defaults:
  - override /task: next_event

dataset:
  name: enron

# For every model alike. The log has few distinct events, and is soon overfitted.
task:
  negatives: 24
  historical_weight: 0.005
  ranking_weight: 0.0

optimizer:
  weight_decay: 0.3

trainer:
  max_epochs: 6
