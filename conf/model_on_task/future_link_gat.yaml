# @package _global_
defaults:
  - future_link_gcn
