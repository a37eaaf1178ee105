# @package _global_
dataset:
  name: minesweeper
  split: null   # 0 to 9; null: the seed's last digit

task:
  select_by: auroc
