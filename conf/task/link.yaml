# @package _global_
task:
  name: link
  select_by: auroc    # or average_precision, or loss
  embedding: 64       # channels per node, whose cosine scores a pair
  hidden_share: 0.5   # of the training links, those that a step hides and predicts; 0: it shows and predicts all

optimizer:
  weight_decay: 0.0

trainer:
  max_epochs: 150
  patience: 40
