# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: bitcoin_otc
  period: 7d    # the length of a snapshot
  count: null   # or the events in each

# For every model alike.
trainer:
  max_epochs: 8
