seed: 0
run_dir: node_appnp/run
resume: false
overwrite: false
test: true
plot: false
match_parameters: null
refit: null
init_from: null
trust_code: false
optimizer:
  name: adam
  lr: 0.01
  update_lr: null
  gate_lr: null
  weight_decay: 0.0005
  final_lr_ratio: 0.1
trainer:
  max_epochs: 2
  patience: 100
  gradient_clip: null
  accelerator: auto
  devices: 1
  num_machines: 1
  split_batches: true
  precision: 32-true
  threads: null
  progress_bar: false
  checkpoint_seconds: 5
logger:
  name: csv
task:
  name: node
  objective: null
  select_by: accuracy
  batch_size: null
  fanouts:
  - 10
  - 5
  drop_edge: null
  node_dropout: null
  feature_weights: null
  decorr: null
  consistency: null
  temperature: null
  distance: null
  balanced: null
dataset:
  name: graph_csv
  nodes: inputs/nodes.csv
  edges: inputs/edges.csv
  label: null
  missing_labels: null
  features: null
  ignore: null
  directed: false
  split: 0
  robust: true
  missing_features: null
  node_column: null
  decimal: null
  separator: null
  encoding: null
  header_line: null
  reader_version: 2
model:
  hidden_channels: 4
  num_layers: 10
  alpha: 0.1
  dropout: 0.5
  input_dropout: 0.5
  name: appnp
applied_preset: null
overrides:
- dataset
- dataset.edges
- dataset.nodes
- model
- model.hidden_channels
- plot
- run_dir
- trainer.max_epochs
- trainer.progress_bar
