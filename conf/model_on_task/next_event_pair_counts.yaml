# @package _global_
model:
  decay: 0.97
