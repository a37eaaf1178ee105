defaults:
  - _self_
  - study: bottleneck   # a file in conf/study, or the path of your own .yaml file
  - logger: csv
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

size: full       # or one of the study's sizes, such as quick
cases: null      # a list of the cases to run; null: those of the size
seeds: null      # null: as the study says
settings: null   # settings for every run. Keys of a run, such as dataset=csv or test=false, may also stand by themselves
jobs: -1         # runs at once; -1: one per core, or one in all if they take a GPU
runs: null       # where the runs go; null: runs/<study>, with the size unless it is full
out: null        # the report's folder; null: report, beside the runs

hydra:
  help:
    template: |
      Runs a study through to its report:
        python -m graphmamba.study study=<bottleneck, findings or a .yaml file> size=quick

      Tells whether the edges help on the data of a training command:
        python -m graphmamba.study study=graph dataset=csv dataset.series=<file> dataset.edges=<file>

      Options, each set as option=value:

      $CONFIG
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
