# @package _global_
task:
  steps: 6

model:
  input_scale: 0.15
  leak: 0.4
