name: gcn
hidden_channels: 64
num_layers: 2
residual: none
alpha: null   # the share of the first layer under residual=initial; null: 0.1
norm: none
dropout: 0.5
input_dropout: 0.5
form: contrast
gate: per_node
gate_mean: 0.0
gate_std: 1.0
sample_in_eval: false
backend: auto
