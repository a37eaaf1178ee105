# @package _global_
defaults:
  - override /task: graph

dataset:
  name: peptides_func

task:
  select_by: average_precision

# For every model alike. The published figures take 250 epochs or more.
trainer:
  max_epochs: 8
