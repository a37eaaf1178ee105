defaults:
  - gcn

name: mlp
