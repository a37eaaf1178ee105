# @package _global_
defaults:
  - override /task: recording

dataset:
  name: japanese_vowels
  split: 0   # the seed that draws a fifth of the published training part for validation
