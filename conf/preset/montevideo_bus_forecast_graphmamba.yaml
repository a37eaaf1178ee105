# @package _global_
defaults:
  - look_back
  - _self_

task:
  anchor: ridge

trainer:
  max_epochs: 8
