name: tgcn
hidden_channels: 32
