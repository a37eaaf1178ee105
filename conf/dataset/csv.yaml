# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: csv
  lookback: 12    # the steps that a forecast reads
  horizon: 1      # the steps that it predicts
  mape: false     # true: report the mean absolute percentage error too
  series: null    # the readings: a CSV, Parquet or Excel file, a pattern such as 'data/*.csv', or a list of files
  edges: null     # a list or a matrix; null: no edges
  targets: null   # the variables to forecast or to fill; null: all that hold numbers
  labels: null    # node,time,label, for task=temporal_node
  label: null   # with task.objective=regression, the column or columns of those labels; null: the one named label
  missing_labels: null   # the texts that mean no label, beside an empty cell; null: NA, null and the like
  val_start: null        # the time at which validation starts; null: at 70 % of the steps
  test_start: null       # the time at which testing starts; null: at 80 %
  missing_values: null   # readings that stand for none, such as [0,-999]

  # The grid of times.
  step: null               # the length of a step, such as 15min, 1h, 1d, 1w or 1mo; null: as the rows show
  step_rule: null          # mean, sum or last, for the rows within one such step; null: mean
  absent_rows: null        # in a sum, zero (as in a table of sales) or missing (as from a meter); null: as the rows show
  service_calendar: null   # false: hours that never have readings stay steps; null: they are closed hours

  # Further tables.
  known: null   # time[,node],columns: known ahead, such as a weather forecast; or a list of holidays
  past: null    # a table like known, of values that are known only up to the present
  nodes: null   # node, coordinates, static features

  # Edges without a table of them.
  neighbours: null    # each node gets edges from so many others: the nearest, or with correlation the most alike
  radius: null        # each node gets edges from all within this distance, in km for latitude and longitude
  correlation: null   # each node gets edges from all whose training readings correlate at least so much

  # How to read the files; null: as found.
  time_column: null     # its heading or position, or a list such as [year,month,day,hour]
  node_column: null     # the heading or position of the nodes' names in a long table, or a list such as [store,item]
  node_rows: null       # true: the table has a row for each node and a column for each time
  node_from_file: null  # true: each file holds one node and is named after it
  date_format: null     # a strptime pattern; unix, unix_ms or excel for dates kept as numbers; number for times that are not dates
  day_first: null       # true: 01/02/2024 is in February
  timezone: null        # the zone of local times, such as Europe/Berlin
  decimal: null         # the decimal mark, . or ,
  separator: null       # the character between cells
  encoding: null        # such as cp1252 or utf-16; null: UTF-8
  header_line: null     # the line of the first table's headings; 0: it has none
