# @package _global_
task:
  embedding: 32

optimizer:
  lr: 0.04

trainer:
  max_epochs: 120
