# @package _global_
# A forecaster that reads the look-back alone, and learns the error of a simple anchor. It is quicker to train.
task:
  anchor: last_value

model:
  num_layers: 2
  memory: null
  rotate: false

optimizer:
  name: adam
  lr: 0.005
  weight_decay: 0.0
  final_lr_ratio: 0.05

trainer:
  max_epochs: 15
  gradient_clip: 5.0
