name: stid
hidden_channels: 32
num_layers: 3
dropout: 0.15
