# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: events
  events: null       # source,target,time[,…], CSV or Parquet
  period: null       # the length of a snapshot, such as 7d, or a number if the times are numbers
  count: null        # or the events in each
  features: null     # the columns of numbers that describe an event; null: none
  bipartite: false   # true: a source and a target of one name are two nodes
  labels: null       # node,time,label, for task=temporal_node
  missing_labels: null   # the texts that mean no label, beside an empty cell; null: NA, null and the like

  # How to read the files; null: as found.
  source_column: null
  target_column: null
  time_column: null
  node_column: null
  date_format: null
  day_first: null
  timezone: null
  decimal: null
  separator: null
  encoding: null
  header_line: null
