# @package _global_
model:
  window: null   # the share of the latest events that EdgeBank remembers under task=next_event; null: all
