# @package _global_
defaults:
  - look_back
  - _self_

task:
  anchor: ridge

model:
  num_layers: 3
  residual: res
  dropout: 0.3
  update_dropout: 0.1

trainer:
  max_epochs: 25
  patience: 10
