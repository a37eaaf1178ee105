# The decision rule. One contrast decides each case, at its last level, on the test part, paired by seed: mamba against
# mamba_reset or, where the levels are faults, against mamba_fixed. Its 95 % interval and the case's margin give the
# verdict, as graphmamba/studies/verdicts.py states. A margin is the least gain that would be a reason to use the scan:
# a point of accuracy, half a point of AUROC or average precision, 1 % of an error, 2 % of an MRR. The hypothesis
# predicts no gain at length 1, and one that grows with the length. If selection matters, the gain over mamba_fixed
# grows with the faults.
name: bottleneck
question: From what length does the scan's memory pay, and is it selection that pays?
level_name: history length

# Without its convolution, the scan's state is all that the block remembers, and mamba_reset remembers nothing.
settings: preset=none model.d_conv=1 model.running_mean=true model.shared_decay=false
seeds: 5
search: [optimizer.lr=0.003, optimizer.lr=0.01]

baseline: mamba_reset
arms:
  mamba: {settings: model.update=mamba}
  mamba_reset: {settings: model.update=mamba_reset}
  mamba_fixed: {settings: model.update=mamba_fixed, last_level_only: true}
  gru: {settings: model.update=gru, last_level_only: true}
  attention: {settings: model.update=attention, last_level_only: true}
  none: {settings: model.update=none, last_level_only: true}
  flat: {settings: model.history=flat, last_level_only: true}

contrasts:
  memory: {arm: mamba, against: mamba_reset, primary: true}
  selection: {arm: mamba, against: mamba_fixed}
  gru: {arm: mamba, against: gru}
  attention: {arm: mamba, against: attention}
  none: {arm: mamba, against: none}
  flat: {arm: mamba, against: flat}

run: [control_memory, control_no_memory, melbourne, metro, aqi36, uci, enron, cora, pubmed, minesweeper,
      melbourne_faults, metro_faults]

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
    only: [mamba, mamba_reset]
    seeds: 3
    margin: 0.01
    relative: true
    must_find: effect
  control_no_memory:
    <<: *control
    settings: >-
      dataset=control_no_memory preset=look_back task.anchor=none model.num_layers=1 model.hidden_channels=16
      trainer.max_epochs=6
    must_find: no_effect

  # The long cases train on the same chunks and targets at every length: the update only starts anew more often. Under
  # `all` it never does, and is scored with the whole series or log behind it. mamba_reset is the same model at every
  # length, so its runs are shared. Attention keeps every step, and so runs only up to a fixed length.
  melbourne: &series
    title: Melbourne, next hour
    # No calendar, profile, anchor or embedding of the node, and no bound on far readings.
    settings: >-
      dataset=melbourne dataset.horizon=1 dataset.lookback=256 preset=look_back task.serving=state task.anchor=none
      task.calendar=false task.node_embedding=0 task.seasons=[] task.robust=false task.batch_size=1
      task.batches_per_epoch=150 task.max_val_windows=4 trainer.max_epochs=2 model.num_layers=1
      model.hidden_channels=16 model.memory=[0.5,64] model.rotate=true optimizer.name=muon
      optimizer.final_lr_ratio=0.02
    levels:
      1: model.history_length=1
      8: model.history_length=8
      64: model.history_length=64
      256: model.history_length=256
      all: ""
    only: &five [mamba, mamba_reset, mamba_fixed, gru, attention]
    arms: &shared_reset {mamba_reset: model.history_length=1}
    arm_levels: {mamba_fixed: &rivals [8, 64, all], gru: *rivals, attention: [8, 64, 256]}
    search: &muon_rates [optimizer.lr=0.02, optimizer.lr=0.05]
    seeds: 4
    margin: 0.01
    relative: true
  metro:
    <<: *series
    title: Beijing metro, next 15 min
    settings: ${..melbourne.settings} dataset=beijing_metro dataset.lookback=128 task.batches_per_epoch=100
    levels: &lengths
      1: model.history_length=1
      8: model.history_length=8
      64: model.history_length=64
      all: ""
    arm_levels: &up_to_64 {mamba_fixed: *rivals, gru: *rivals, attention: [8, 64]}
  aqi36:
    <<: *series
    title: AQI-36, gaps
    # The stack gets the readings, whether they are missing, and the calendar. It reads 128 hours both ways.
    settings: >-
      dataset=aqi36 task.readings_only=true task.node_embedding=0 task.seasons=[] task.steps=128 task.batch_cells=5000
      task.batches_per_epoch=200 trainer.max_epochs=2 model.num_layers=1 model.hidden_channels=16
    levels:
      1: model.history_length=1
      8: model.history_length=8
      32: model.history_length=32
      128: ""
    arm_levels: {mamba_fixed: &windows [8, 32, 128], gru: *windows, attention: *windows}
  uci: &events
    title: UCI, next event
    # No counts and no walks: only the age of the latest event of each node and of the pair.
    settings: >-
      dataset=uci task.latest_only=true task.partners=1 task.negatives=2 task.historical_weight=0 task.ranking_weight=0
      task.chunk=1024 task.embedding=32 task.pair_channels=8 task.max_queries=20 model.hidden_channels=16
      trainer.max_epochs=6
    levels: *lengths
    only: *five
    arms: *shared_reset
    arm_levels: *up_to_64
    search: *muon_rates
    seeds: 4
    margin: 0.005
  enron:
    <<: *events
    title: Enron, next event
    settings: ${..uci.settings} dataset=enron

  # The test of selection: a third of the faults are outages, a third wrong readings, and a third uneven sampling.
  melbourne_faults: &faults
    <<: *series
    title: Melbourne with faults
    settings: ${..melbourne.settings}
    level_name: faulty readings, %
    levels: {0: "", 20: task.faults=0.2, 50: task.faults=0.5}
    only: [mamba, mamba_reset, mamba_fixed, gru]
    arm_levels: {mamba_fixed: [0, 20, 50], gru: [0, 50], mamba_reset: [0, 50]}
    primary: selection
  metro_faults:
    <<: *faults
    title: Beijing metro with faults
    settings: ${..metro.settings}

  cora: &planetoid
    title: Cora, hops
    settings: >-
      dataset=cora model.num_hops=7 model.gate=per_node model.self_path=false optimizer.update_lr=null
      model.input_dropout=0.5 trainer.max_epochs=150
    levels:
      1: model.history_length=1
      3: model.history_length=3
      8: model.history_length=8
    arms: *shared_reset
    search: [optimizer.lr=0.01, optimizer.lr=0.02 optimizer.update_lr=0.001]
    margin: 0.01
  pubmed:
    <<: *planetoid
    title: PubMed, hops
    settings: >-
      dataset=pubmed model.num_hops=7 model.gate=per_node model.self_path=false optimizer.update_lr=null
      model.input_dropout=0.5 trainer.max_epochs=150
  minesweeper:
    title: Minesweeper, layers
    settings: >-
      dataset=minesweeper model.history=depth model.num_layers=6 model.hidden_channels=16 model.residual=res
      model.aggr=mean model.norm=layer model.self_path=true model.transform=true model.dropout=0
      model.zero_init=false optimizer.weight_decay=0 optimizer.final_lr_ratio=0.5 trainer.max_epochs=150
      optimizer.update_lr=null model.input_dropout=0.0
    levels:
      1: model.history_length=1
      3: model.history_length=3
      6: model.history_length=6
    arms: {flat: model.num_hops=5, mamba_reset: model.history_length=1}
    search: [optimizer.lr=0.01, optimizer.lr=0.03]
    margin: 0.005

  # Short histories, which only `cases=` runs.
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
    # A block that starts as a running mean needs more epochs than these to unlearn it where memory is of no use.
    settings: preset=none model.d_conv=1 model.shared_decay=false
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
  # The same grid with narrower intervals.
  long:
    seeds: 15
    cases:
      {melbourne: &more {seeds: 15}, metro: *more, aqi36: *more, uci: *more, enron: *more, melbourne_faults: *more,
       metro_faults: *more}
