# @package _global_
task:
  embedding: 32

model:
  num_hops: 1
  input_relu: true
  gate_mean: 2.0
  d_conv: 2

optimizer:
  lr: 0.04
  update_lr: 0.005

trainer:
  max_epochs: 120
