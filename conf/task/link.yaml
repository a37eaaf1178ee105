# @package _global_
task:
  name: link
  select_by: auroc    # or average_precision, or loss
  embedding: 64       # channels per node, whose cosine scores a pair
  hidden_share: 0.5   # of the training links, those that a step hides and predicts; 0: it shows and predicts all
  batch_size: null    # links per step, with a sampled neighbourhood that hides just them; null: the whole graph
  batches_per_epoch: null  # with batch_size: steps between two validations; null: one pass over the links
  fanouts: [10, 5]    # with batch_size: neighbours drawn per node, at each distance

optimizer:
  weight_decay: 0.0

trainer:
  max_epochs: 150
  patience: 40
