# @package _global_
task:
  name: next_event
  select_by: average_precision   # the validation score that picks the epoch; or auroc, mrr
  chunk: 512                # events per step of training; the state goes on between steps, gradients do not
  embedding: 64             # channels of the head
  pair_channels: 16         # the width of the stack that scans each pair's events
  partners: 32              # latest partners kept for each node, through which shared neighbours and walks are counted
  cooccurrence: 8           # in a bipartite log: targets up to so far apart in a source's history count as related, in place of walks; 0: walks
  latest_only: false        # for experiments: true gives the network no counts or walks, only the latest events' ages
  dropout: 0.1              # in the head
  output_limit: 10.0        # the scans' outputs are clipped at this size, which keeps training stable; null: never
  negatives: 12             # other targets drawn for each event in training
  historical_weight: 0.02   # the weight of negatives that are pairs which have met before, beside 1 for random ones
  new_pair_weight: 1.0      # the weight of an event whose nodes had not met, beside 1 for the others
  ranking_weight: 0.1       # the weight of the softmax over a source's targets, beside 1 for the binary loss
  calibrate: null           # false: serve the network as it is, even where a printed rule beats it on validation; null: true, except on benchmarks
  max_queries: 2000         # events that a reported MRR ranks, at most; null: all
  max_val_queries: 500      # and that the MRR which picks the epoch ranks, under select_by=mrr

optimizer:
  name: muon
  lr: 0.02
  weight_decay: 0.1
  final_lr_ratio: 0.02

trainer:
  max_epochs: 8
  patience: null
  gradient_clip: 1.0
