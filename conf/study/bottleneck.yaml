# The decision rule. One contrast decides each case: mamba against mamba_reset at the longest history, on the test
# part, paired by seed. Its 95 % interval and the case's margin give the verdict, as graphmamba/studies/verdicts.py
# states. A margin is the least gain that would be a reason to use the scan: a point of accuracy, half a point of
# AUROC, 1 % of a forecast's error, 2 % of an MRR. The hypothesis predicts no gain at length 1, and one that grows with
# the length.
name: bottleneck
question: Does the scan's memory help once a node's history is longer than one step?
level_name: history length

# Without its convolution, the scan's state is all that the block remembers, and mamba_reset remembers nothing.
settings: preset=none model.d_conv=1
seeds: 5
search: [optimizer.lr=0.003, optimizer.lr=0.01]

baseline: mamba_reset
arms:
  mamba: {settings: model.update=mamba}
  mamba_reset: {settings: model.update=mamba_reset}
  gru: {settings: model.update=gru, last_level_only: true}
  none: {settings: model.update=none, last_level_only: true}
  flat: {settings: model.history=flat, last_level_only: true}

contrasts:
  memory: {arm: mamba, against: mamba_reset, primary: true}
  gru: {arm: mamba, against: gru}
  none: {arm: mamba, against: none}
  flat: {arm: mamba, against: flat}

cases:
  control_memory: &control
    settings: >-
      dataset=control_memory preset=look_back task.anchor=none model.num_layers=1 model.hidden_channels=16
      trainer.max_epochs=6
    # A batch holds as many targets at every length.
    levels:
      1: task.steps=1 task.batch_size=48
      4: task.steps=4 task.batch_size=12
      12: task.steps=12 task.batch_size=4
    margin: 0.01
    relative: true
    must_find: effect
  control_no_memory:
    <<: *control
    settings: >-
      dataset=control_no_memory preset=look_back task.anchor=none model.num_layers=1 model.hidden_channels=16
      trainer.max_epochs=6
    must_find: no_effect

  cora: &planetoid
    settings: >-
      dataset=cora model.num_hops=7 model.gate=per_node model.self_path=false optimizer.update_lr=null
      model.input_dropout=0.5 trainer.max_epochs=150
    levels:
      1: model.history_length=1
      3: model.history_length=3
      8: model.history_length=8
    search: [optimizer.lr=0.01, optimizer.lr=0.02 optimizer.update_lr=0.001]
    seeds: 10
    margin: 0.01
  pubmed:
    <<: *planetoid
    settings: >-
      dataset=pubmed model.num_hops=7 model.gate=per_node model.self_path=false optimizer.update_lr=null
      model.input_dropout=0.5 trainer.max_epochs=150
  minesweeper:
    settings: >-
      dataset=minesweeper model.history=depth model.num_layers=6 model.hidden_channels=16 model.residual=res
      model.aggr=mean model.norm=layer model.self_path=true model.transform=true model.dropout=0
      model.zero_init=false optimizer.weight_decay=0 optimizer.final_lr_ratio=0.5 trainer.max_epochs=150
      optimizer.update_lr=null
    levels:
      1: model.history_length=1
      3: model.history_length=3
      6: model.history_length=6
    arms: {flat: model.num_hops=5}
    search: [optimizer.lr=0.01, optimizer.lr=0.03]
    margin: 0.005

  losloop:
    settings: dataset=losloop preset=look_back trainer.max_epochs=10
    levels:
      1: task.steps=1 task.batch_size=24
      4: task.steps=4 task.batch_size=6
      12: task.steps=12 task.batch_size=2
    margin: 0.01
    relative: true
  montevideo: &montevideo
    # No anchor, because ridge's would read the whole look-back for every arm.
    settings: >-
      dataset=montevideo_bus preset=look_back task.anchor=none model.num_layers=1 model.hidden_channels=16
      trainer.max_epochs=8
    levels:
      1: task.steps=1 task.batch_size=24
      6: task.steps=6 task.batch_size=4
      24: task.steps=24 task.batch_size=1
    margin: 0.01
    relative: true
  montevideo_no_calendar:
    <<: *montevideo
    settings: ${..montevideo.settings} task.calendar=false

  # The head gets no counts, of pairs or of nodes, so all that it knows of the past has come through the network.
  bitcoin_otc:
    settings: dataset=bitcoin_otc task.pair_features=false task.activity_features=false
    levels: {all: ""}
    only: [mamba, mamba_reset, gru, none]
    search: []
    margin: 0.02
    relative: true

sizes:
  # No download, and a few minutes.
  quick:
    seeds: 3
    search: [optimizer.lr=0.01]
    run: [control_memory, control_no_memory, generated]
    cases:
      control_no_memory: {search: [optimizer.lr=0.01 trainer.max_epochs=2]}
      generated:
        settings: dataset=generated model.hidden_channels=16 model.num_hops=3 model.gate=per_node
        levels: {1: model.history_length=1, 4: model.history_length=4}
        search: [optimizer.lr=0.02 trainer.max_epochs=20]
        margin: 0.01
  # The same grid with narrower intervals: about four hours on two cores.
  long:
    seeds: 30
    cases: {cora: {seeds: 50}, pubmed: {seeds: 50}}
