defaults:
  - GCNII_arguments
  - _self_

name: gcnii
alpha: 0.1   # the share of the encoded input in each layer
