# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: csv
  lookback: 12
  horizon: 1
  mape: false
  series: null    # a wide or long table, CSV or Parquet
  edges: null     # a list or a matrix; null: no edges
  targets: null   # the variables to forecast; null: all
  labels: null    # node,time,label, for task=temporal_node

  # How to read the files; null: as found.
  time_column: null
  node_column: null
  date_format: null
  day_first: null
  timezone: null
  decimal: null
  separator: null
  encoding: null
  header_line: null
