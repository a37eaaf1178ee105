name: evolvegcn
hidden_channels: 32
