defaults:
  - future_link_gcn
