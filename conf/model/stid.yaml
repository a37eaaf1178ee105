defaults:
  - STID_arguments
  - _self_

name: stid
