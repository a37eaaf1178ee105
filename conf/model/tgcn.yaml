defaults:
  - TGCN_arguments
  - _self_

name: tgcn
