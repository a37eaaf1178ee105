defaults:
  - DynGESN_arguments
  - _self_

name: dyngesn
