# The cases of the study `bottleneck` in which S6 trails a GRU, at their last level, with every block.
name: blocks
question: Which block learns as readily as a GRU, where readings are missing or wrong?
level_name: history length

settings: preset=none model.num_layers=1 model.hidden_channels=16 task.node_embedding=0 task.seasons=[] trainer.max_epochs=2
seeds: 3
search: [optimizer.lr=0.02, optimizer.lr=0.05]

# No block has a convolution, so that its states are all that it remembers.
baseline: gru
arms:
  mamba: {settings: model.block=convex model.d_conv=1}
  mamba_reset: {settings: model.block=convex model.d_conv=1 model.update=mamba_reset}
  mamba2: {settings: model.update=mamba2 model.d_conv=1}
  mamba3: {settings: model.update=mamba3}
  gru: {settings: model.update=gru}

contrasts:
  gru: {arm: mamba, against: gru, primary: true}
  memory: {arm: mamba, against: mamba_reset}
  mamba2: {arm: mamba, against: mamba2}
  mamba3: {arm: mamba, against: mamba3}

run: [aqi36, melbourne_faults, metro_faults]

cases:
  aqi36: &case
    title: AQI-36, gaps
    settings: dataset=aqi36 task.readings_only=true task.steps=128 task.batch_cells=5000 task.batches_per_epoch=200
    levels: {all: ""}
    margin: 0.01
    relative: true
  melbourne_faults:
    <<: *case
    title: Melbourne, half spoiled
    settings: >-
      dataset=melbourne dataset.horizon=1 dataset.lookback=256 preset=look_back task.serving=state task.anchor=none
      task.calendar=false task.robust=false task.faults=0.5 task.batch_size=1 task.batches_per_epoch=150
      task.max_val_windows=4 model.memory=[0.5,64] optimizer.name=muon optimizer.final_lr_ratio=0.02
  metro_faults:
    <<: *case
    title: Beijing metro, half spoiled
    settings: ${..melbourne_faults.settings} dataset=beijing_metro dataset.lookback=128 task.batches_per_epoch=100
