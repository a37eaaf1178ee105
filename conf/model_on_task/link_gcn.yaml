# @package _global_
model:
  gate: encoder
  dropout: 0.0
