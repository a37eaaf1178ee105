# @package _global_
dataset:
  name: minesweeper
  split: null   # 0 to 9; null: the seed's last digit
  missing_features: null

task:
  select_by: auroc
