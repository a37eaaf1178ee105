# @package _global_
defaults:
  - override /task: recording

dataset:
  name: recordings
  series: null          # recording,time,node,value[,…], or a column for each node; a file, a pattern or a list of files
  edges: null           # [recording,]source,target[,weight], or a square matrix; null: no edges
  labels: null          # recording,label[,group][,split]
  label: null           # the labels' column, or a list of flags or targets; null: the one named label or class, or the only other one
  group: null           # the column of the groups, such as patients, each of which stays in one part; null: the one named group
  features: null        # the columns of readings; null: all
  missing_labels: null  # the texts that mean no label, beside an empty cell; null: NA, null and the like
  missing_values: null  # readings that stand for none, such as [-999]
  directed: true        # false: an edge carries messages both ways
  node_identity: null   # whether the model learns each node by its name; null: if the recordings have much the same nodes
  split: 0              # the seed of the 60/20/20 split, unless the labels have a column named split; or which of the folds
  folds: null           # the number of folds for cross-validation; null: one split

  # How to read the files; null: as found.
  step: null            # joins the rows within so long a time, such as 0.01, or 1min for dates; null: each time is a step
  step_rule: null       # mean, sum or last, for the rows within one such step; null: mean
  time_column: null     # its heading or position, or a list such as [year,month,day,hour]
  node_column: null     # the heading or position of the nodes' names, or a list such as [side,joint]
  date_format: null     # a strptime pattern; unix, unix_ms or excel for dates kept as numbers; number for times that are not dates
  day_first: null       # true: 01/02/2024 is in February
  timezone: null        # the zone of local times, such as Europe/Berlin
  decimal: null         # the decimal mark, . or ,
  separator: null       # the character between cells
  encoding: null        # such as cp1252 or utf-16; null: UTF-8
  header_line: null     # the line of the series' headings
