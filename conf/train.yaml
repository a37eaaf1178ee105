# Later entries win, and the command line wins over all. `task` comes before `dataset`, which may choose it.
defaults:
  - _self_
  - trainer: default
  - logger: csv
  - task: node
  - dataset: generated
  - model: graphmamba
  - optional model_on_task: ${task}_${model}
  - optional preset: ${dataset}_${task}_${model}
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0                 # decides the starting weights, the batches and any random split
run_dir: null       # null: a new folder under runs/
resume: false       # go on from the folder's checkpoint
overwrite: false    # replace the run in the folder
test: true          # false: never score the test part, as when choosing settings
plot: true          # false: draw no pictures, such as forecast.png
match_parameters: null   # a count: sets model.hidden_channels to the width that comes nearest to it
ablate_edges: null       # for experiments: remove the edges, or shuffle them so that each node keeps its degrees
refit: false        # true: after scoring, train a model of a series again on all rows, and save that one
init_from: null     # a run or model folder, whose settings and weights this run starts from
trust_code: false   # allow that model to import a class from outside graphmamba

optimizer:
  name: adam        # adam, adamw, radam, or muon, which orthogonalises the steps of weight matrices
  lr: 0.01              # the learning rate
  update_lr: null   # for the Mamba blocks, or whatever update takes their place; null: lr
  gate_lr: null     # for the SDF gates; null: lr
  weight_decay: 5.0e-4  # an L2 penalty, or with adamw and muon decoupled decay
  final_lr_ratio: 0.1   # all rates decay to this share by max_epochs: exponentially, or with muon on a parabola

# Hydra writes before a run can refuse, so it gets no folder of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs/sweep
    subdir: .
  job:
    chdir: false
