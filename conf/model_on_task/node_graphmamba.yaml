# @package _global_
model:
  self_path: true     # so that edges which say nothing do not drown a node's own features
  input_dropout: null # 0.5 on a bag of words, which says the same thing many times over, and none on other features
  shared_decay: true

optimizer:
  update_lr: 0.003    # at the full rate, the block learns a few labels by heart
