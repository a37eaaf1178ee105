defaults:
  - GCNII_arguments
  - _self_

name: gcnii
