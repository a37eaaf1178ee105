# @package _global_
task:
  chunk: 200

optimizer:
  lr: 0.001
