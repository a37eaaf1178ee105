seed: 0
run_dir: tests/formats/1/unfinished
resume: false
overwrite: false
test: true
plot: true
match_parameters: null
optimizer:
  name: adam
  lr: 0.01
  update_lr: null
  gate_lr: null
  weight_decay: 0.0005
  final_lr_ratio: 0.1
trainer:
  max_epochs: 3
  patience: 100
  gradient_clip: null
  accelerator: cpu
  devices: 1
  num_machines: 1
  precision: 32-true
  threads: null
  progress_bar: false
  checkpoint_seconds: 0
logger:
  name: csv
task:
  name: node
  select_by: accuracy
  batch_size: null
  fanouts:
  - 10
  - 5
dataset:
  name: generated
  nodes: 40
  edges: 160
  classes: 4
  channels: 32
model:
  name: graphmamba
  hidden_channels: 4
  num_layers: 2
  history: hops
  update: mamba
  aggr: gcn
  residual: sdf
  norm: layer
  dropout: 0.5
  input_dropout: 0.0
  update_dropout: null
  head_dropout: 0.0
  head_blocks: 0
  input_relu: false
  num_hops: 2
  history_length: null
  share_weights: false
  skip: true
  self_path: false
  transform: false
  zero_init: true
  d_state: 2
  d_conv: 4
  expand: 1
  heads: 1
  form: blend
  gate: encoder
  gate_mean: 2.0
  gate_std: 1.0
  sample_in_eval: false
  backend: auto
applied_preset: null
