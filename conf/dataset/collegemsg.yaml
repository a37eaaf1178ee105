# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: collegemsg
  period: 7d
  count: null
