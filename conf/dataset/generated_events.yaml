# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: generated_events
  nodes: 300     # the number of nodes to generate
  events: 6000   # the number of events to generate
  periods: 20    # the number of snapshots that they span
