defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run_dir: null       # a finished forecasting run
out: backtest.csv   # ends in .csv, .tsv, .csv.gz, .parquet, .xlsx or .json; the scores and a picture go beside it
start: null         # the first origin, which is the time of the last reading used; null: where the test period starts
end: null           # the last origin; null: the last with a whole horizon after it
every: null         # steps between two origins; null: the horizon
refit_every: null   # origins between two trainings anew on all rows so far; null: use the run's own model
settings: null      # for those trainings, such as trainer.max_epochs=5
trust_code: false   # allow the model to import a class from outside graphmamba

# null: the files that the run was trained on, as they are now.
series: null   # the readings
edges: null    # their edges
known: null    # the tables of values that are known ahead
past: null     # the tables of values that are known only up to the present

hydra:
  help:
    template: |
      Forecasts from many origins, beside what then happened:
        python -m graphmamba.backtest run_dir=<run> out=backtest.csv

      Options, each set as option=value:

      $CONFIG
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
