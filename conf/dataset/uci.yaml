# @package _global_
defaults:
  - override /task: next_event

dataset:
  name: uci
