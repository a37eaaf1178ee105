# @package _global_
defaults:
  - link_gcn
