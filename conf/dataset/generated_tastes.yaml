# @package _global_
defaults:
  - override /task: next_event

dataset:
  name: generated_tastes
  users: 400      # the number of sources to generate, each with a favourite genre
  items: 600      # the number of targets, in genres of 50
  events: 12000   # the number of events; no pair repeats
  periods: 20     # the number of snapshots that they span
