# Every argument of graphmamba.GraphMamba is a key, with the constructor's default. model_on_task has each task's recipe.
defaults:
  - GraphMamba_arguments
  - _self_

name: graphmamba
