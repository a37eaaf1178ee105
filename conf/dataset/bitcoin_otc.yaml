# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: bitcoin_otc
  period: 7d
  count: null

# For every model alike.
trainer:
  max_epochs: 8
