defaults:
  - future_link_graphmamba
