# @package _global_
defaults:
  - override /task: graph

dataset:
  name: mutag
  fold: null   # 0 to 9; null: the seed's last digit
