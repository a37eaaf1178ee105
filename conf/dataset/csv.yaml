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
  missing_labels: null   # the texts that mean no label, beside an empty cell; null: NA, null and the like
  val_start: null        # the time at which validation starts; null: at 70 % of the steps
  test_start: null       # and testing; null: at 80 %
  missing_values: null   # readings that stand for none, such as [0,-999]

  # Further tables. Those of covariates may be lists of files.
  known: null   # time[,node],columns: known ahead, such as a weather forecast; or a list of holidays
  past: null    # the same, but known only up to the present
  nodes: null   # node, coordinates, static features

  # Edges without a table of them.
  neighbours: null    # each node hears so many: the nearest, or with correlation the most alike
  radius: null        # or all within this distance, in km for latitude and longitude
  correlation: null   # or all whose training readings correlate at least so much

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
