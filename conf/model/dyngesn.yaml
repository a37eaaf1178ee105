name: dyngesn
hidden_channels: 128
leak: 0.7
spectral_radius: 0.9
input_scale: 0.5
