# @package _global_
defaults:
  - override /task: impute

dataset:
  name: aqi36
  neighbours: 8   # each station gets edges from its nearest
