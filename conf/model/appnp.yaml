defaults:
  - APPNP_arguments
  - _self_

name: appnp
alpha: 0.1   # the share of the encoded input in each of the num_layers rounds of propagation
