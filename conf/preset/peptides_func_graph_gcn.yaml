# @package _global_
# As many parameters as GraphMamba's preset.
model:
  hidden_channels: 68
  num_layers: 5
