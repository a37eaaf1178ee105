# @package _global_
defaults:
  - override /task: recording

dataset:
  name: waves
  recordings: 500   # the number of recordings to generate
  nodes: 16         # the most nodes of one; the fewest are half as many
  steps: 40         # the most steps of one; the fewest are half as many
  noise: 0.5        # the deviation of the noise; the wave's is 1
  gaps: 0.1         # the share of the readings that are missing
  split: 0          # the seed of the 60/20/20 split
