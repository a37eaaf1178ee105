# @package _global_
model:
  self_path: true     # so that edges which say nothing do not drown a node's own features

optimizer:
  update_lr: 0.003    # at the full rate, the block learns a few labels by heart
