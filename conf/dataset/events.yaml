# @package _global_
defaults:
  - override /task: future_link

dataset:
  name: events
  events: null       # source,target,time[,…], as a CSV, Parquet or Excel file, a pattern or a list of files
  period: null       # the length of a snapshot, such as 7d, or a number if the times are numbers; null: no snapshots
  count: null        # the number of events in a snapshot, in place of period
  features: null     # the columns of numbers, words or dates that describe an event; null: none
  missing_values: null   # numbers that mean a missing feature, such as [-999]
  bipartite: false   # true: a source and a target of one name are two nodes
  split: null        # without snapshots: the last times of training and of validation; null: at 70 and 85 %
  negatives: null    # for task=next_event, source,target,time: the targets to rank each event against; null: all
  labels: null       # node,time,label, for task=temporal_node
  label: null   # with task.objective=regression, the column or columns of those labels; null: the one named label
  missing_labels: null   # the texts that mean no label, beside an empty cell; null: NA, null and the like

  # How to read the files; null: as found.
  source_column: null   # its heading, or its position from 1 in a log without headings
  target_column: null   # the same for the targets
  time_column: null     # the same for the times, or a list such as [year,month,day,hour]
  node_column: null     # the heading of the nodes' names in the labels
  date_format: null     # a strptime pattern; unix, unix_ms or excel for dates kept as numbers; number for times that are not dates
  day_first: null       # true: 01/02/2024 is in February
  timezone: null        # the zone of local times, such as Europe/Berlin
  decimal: null         # the decimal mark, . or ,
  separator: null       # the character between cells
  encoding: null        # such as cp1252 or utf-16; null: UTF-8
  header_line: null     # the line of the first table's headings; 0: it has none
