# @package _global_
seed: 0
model:
  num_hops: 7
