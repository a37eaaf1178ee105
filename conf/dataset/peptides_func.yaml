# @package _global_
defaults:
  - override /task: graph

dataset:
  name: peptides_func

task:
  select_by: average_precision
