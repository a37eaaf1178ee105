name: gcnii
hidden_channels: 64
num_layers: 16
alpha: 0.1
theta: 0.5
dropout: 0.5
input_dropout: 0.5
