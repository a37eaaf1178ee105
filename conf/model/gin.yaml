defaults:
  - gcn

name: gin
