name: ggsnn
hidden_channels: 64
num_layers: 2
dropout: 0.5
input_dropout: 0.5
