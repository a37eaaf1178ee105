defaults:
  - GGSNN_arguments
  - _self_

name: ggsnn
