# @package _global_
task:
  name: future_link
  select_by: mrr            # or hits_at_10
  steps: 4                  # snapshots per step of training; the state goes on between steps, gradients do not
  embedding: 32             # channels of a node's output, and of the head
  pair_features: true       # the head reads each pair's own decayed counts
  activity_features: true   # the head reads each node's decayed counts
  partners: 10              # with pair_features: the latest partners of each node, along which walks are counted; 0: no walks
  cooccurrence: 8           # with pair_features, in a bipartite log: targets up to so far apart in a source's history count as related, in place of walks; 0: walks
  new_pair_weight: 1.0      # the weight in training of a link whose nodes had not met, beside 1 for the others
  robust: true              # a few far values cannot move the mean and deviation that scale the inputs
  dropout: 0.1              # in the head
  batch_size: 2048          # true links per snapshot, at most, in training
  negatives: 256            # sampled nodes that each true link is ranked against in training
  calibrate: null           # false: serve the network as it is, even where a printed rule beats it on validation; null: true, except on benchmarks
  max_queries: 20000        # true links that a reported score ranks, at most; null: all
  max_val_queries: 5000     # the same limit for the validation score of each epoch

optimizer:
  lr: 0.005
  weight_decay: 0.0

trainer:
  max_epochs: 20
  patience: 10
  gradient_clip: 1.0
