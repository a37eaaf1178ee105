defaults:
  - GESN_arguments
  - _self_

name: gesn
