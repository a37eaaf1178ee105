# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: generated_events
  nodes: 300
  events: 6000
  periods: 20
