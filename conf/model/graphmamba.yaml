# Every argument of graphmamba.GraphMamba is a key, with the constructor's default, except for the eight below.
# The constructor keeps its own values of those, because programs that call it depend on them.
defaults:
  - GraphMamba_arguments
  - _self_

name: graphmamba
hidden_channels: 32   # channels of the hidden layers
num_layers: 1         # layers, each an update and an aggregation
norm: none            # the normalisation before each update
dropout: 0.5          # on the encoded input, and around each update
num_hops: 4           # rounds of propagation that make a node's history
zero_init: true       # each update starts with an output of zero
d_state: 8            # states per channel of the scan
expand: 1             # inner channels of the Mamba block, per hidden channel
