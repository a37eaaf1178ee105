# @package _global_
defaults:
  - override /task: forecast

dataset:
  name: beijing_metro
  lookback: 12   # the latest steps that the stack reads
  horizon: 1     # 15 minutes ahead
  mape: false    # many counts are near zero
  val_start: "2016-03-24"    # two days validate
  test_start: "2016-03-28"   # and the last five test
