# @package _global_
# The setting of the published score.
model:
  window: 0.15
