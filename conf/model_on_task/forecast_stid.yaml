# @package _global_
# STID has one forecast per chunk, not one per step, so it takes more chunks.
task:
  time_embedding: 16
  batch_size: 16
