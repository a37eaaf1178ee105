defaults:
  - APPNP_arguments
  - _self_

name: appnp
