# @package _global_
task:
  chunk: 200

optimizer:
  name: adam
  lr: 0.001
  weight_decay: 0.0
  final_lr_ratio: 0.1
