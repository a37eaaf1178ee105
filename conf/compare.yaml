defaults:
  - _self_
  - logger: csv
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs: null       # a folder with runs at any depth, or a list of such folders
out: report      # the report's folder
baseline: null   # such as model.update=none; null: the first arm
names: null      # your own names for arms, as a list of 'setting: name'; null: made from the settings
metric: null     # a key of val in metrics.json; null: the score by which the runs picked their epoch
part: null       # val or test; null: test, unless an arm ran with test=false

hydra:
  help:
    template: |
      Reports on a folder of runs:
        python -m graphmamba.compare runs=<folder> baseline=model.update=none

      Options, each set as option=value:

      $CONFIG
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
