# @package _global_
defaults:
  - override /task: next_event

dataset:
  name: tgb
  benchmark: tgbl-wiki   # a link data set of TGB; or tgbl-review, tgbl-coin, tgbl-comment, tgbl-flight
  edge_features: true    # false: leave out the events' features

task:
  select_by: mrr
  max_queries: null
