defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run_dir: null       # a finished run, or its model folder; null: the pretrained model, which takes a series
out: null           # ends in .csv, .tsv, .csv.gz, .parquet, .xlsx or .json; null: forecast.csv, filled.csv, or for other tasks predictions.csv
trust_code: false   # allow the model to import a class from outside graphmamba
device: cpu         # where the model runs: cpu, gpu, auto (a GPU if there is one), or one GPU such as cuda:1

# The pretrained model. A trained one keeps those of its run.
horizon: null       # the steps to forecast; null: 1
quantiles: null     # levels such as [0.1,0.9]
fill: false         # true: fill the gaps, in place of a forecast

# Forecasts. Filling gaps takes the first four too, and nodes and edges for new places.
series: null        # the latest readings, or the recordings to label
known: null         # a table or a list of them, like those of training, to the end of the horizon
past: null          # the tables of past covariates, up to the last reading
plot: null          # a picture of the readings and the forecast, such as forecast.png
explain: null       # a table of the inputs that moved each forecast or node's label most, such as why.csv; top= of them for each
explain_nodes: null # a list of the nodes to explain; null: all

# Wrong readings
suspects: null      # a further table: a forecaster's alerts, with a picture beside it; for task=impute all readings, the most suspect first
false_alarms: null  # alerts for each sound sensor and month, or in 1,000 numbered steps; null: 1, but at most one in 200 steps
start: null         # the rows before this time only set the thresholds; null: the first rows do, and get alerts too
fault_steps: null   # for task=impute, the longest fault that cannot vouch for itself; null: two days

# Static graphs
nodes: null         # null: the graph that the run was trained on
edges: null         # the edges of those nodes, of recordings, or of a series whose edges change
embedding: false    # true: each node's embedding, in place of its class or its links

# Molecules
molecules: null     # a table with a column of SMILES, or a .smi file; null: those that the run was trained on

# Events
events: null        # the log so far
labels: null        # the labels so far, for a model of task=temporal_node that its run blended with a rule on them

# Links, of a static graph or of events
top: null           # partners for each node, or the rows of suspects; null: 10, or all
new_only: false     # true: of events, only those that it has not met
exact: false        # true: of events, rank all targets even in a large log, and not only retrieved candidates
pairs: null         # a table of source,target to score, in place of top; for next_event it may have a time

# How to read the files; null: as in training.
dataset:
  source_column: null   # the column of an edge's or an event's source
  target_column: null   # the column of its target
  time_column: null     # the column of the times
  node_column: null     # the column of the nodes' names, or a list of them
  smiles_column: null   # the column of the SMILES
  date_format: null     # a strptime format, such as "%d.%m.%Y %H:%M"
  day_first: null       # whether 01/02 is the first of February
  timezone: null        # the zone of times that name none, such as Europe/Zurich
  decimal: null         # the decimal mark, "." or ","
  separator: null       # the character between columns
  encoding: null        # the text encoding, such as cp1252
  header_line: null     # the line that holds the headings
  node_rows: null       # whether the table has a row for each node and a column for each time
  node_from_file: null  # whether each file holds one node, and is named after it
  step: null            # the length of a step, such as 1h
  step_rule: null       # how rows in one step combine: mean, sum or last
  missing_values: null  # readings that stand for none, such as [0,-999]
  targets: null         # for the pretrained model, the variables to forecast or to fill
  absent_rows: null     # in a sum, what an absent row is: zero or missing

hydra:
  help:
    template: |
      Predicts with the pretrained model, or from a saved one:
        python -m graphmamba.predict series=<file> horizon=24 out=forecast.csv
        python -m graphmamba.predict series=<file> fill=true out=filled.csv
        python -m graphmamba.predict series=<file> suspects=alerts.csv false_alarms=1
        python -m graphmamba.predict run_dir=<run> series=<file> out=forecast.csv
        python -m graphmamba.predict run_dir=<run> series=<file> out=filled.csv suspects=suspects.csv
        python -m graphmamba.predict run_dir=<run> nodes=<file> edges=<file> out=classes.csv
        python -m graphmamba.predict run_dir=<run> series=<file> edges=<file> out=labels.csv
        python -m graphmamba.predict run_dir=<run> molecules=<file> out=scores.csv
        python -m graphmamba.predict run_dir=<run> events=<file> top=5 out=partners.csv

      Options, each set as option=value:

      $CONFIG
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
