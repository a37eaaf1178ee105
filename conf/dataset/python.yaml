# @package _global_
# A series that is given to graphmamba.fit. It takes the options of a file.
defaults:
  - csv

dataset:
  name: python
