defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run_dir: null       # a finished run, or its model folder
series: null        # the latest readings
edges: null         # null: the edges saved with the model
out: forecast.csv   # CSV or Parquet
plot: null          # a picture of the readings and the forecast, such as forecast.png
trust_code: false   # allow the model to import a class from outside graphmamba

# How to read the files; null: as in training.
dataset:
  time_column: null
  node_column: null
  date_format: null
  day_first: null
  timezone: null
  decimal: null
  separator: null
  encoding: null
  header_line: null

hydra:
  help:
    template: |
      Forecasts from a saved model:
        python -m graphmamba.predict run_dir=<run> series=<file> out=forecast.csv

      Options, each set as option=value:

      $CONFIG
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
