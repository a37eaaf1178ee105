defaults:
  - graph_gcn
