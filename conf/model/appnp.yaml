name: appnp
hidden_channels: 64
num_layers: 10   # rounds of propagation
alpha: 0.1
dropout: 0.5
input_dropout: 0.5
