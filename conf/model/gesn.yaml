name: gesn
hidden_channels: 512
num_layers: 10   # rounds of the reservoir
spectral_radius: 2.0
input_scale: 0.1
