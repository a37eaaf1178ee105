defaults:
  - EvolveGCN_arguments
  - _self_

name: evolvegcn
