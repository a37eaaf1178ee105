defaults:
  - ConvStack_arguments
  - _self_

name: gcn
