defaults:
  - DCRNN_arguments
  - _self_

name: dcrnn
