# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: bitcoin_otc
  period: 7d    # the length of a snapshot
  count: null   # the number of events in a snapshot, in place of period

# For every model alike.
trainer:
  max_epochs: 8
