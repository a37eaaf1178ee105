name: effective_depth
question: Does a deep stack use its middle layers, or only survive them?
measure: effective_depth
seeds: 3

baseline: res
arms:
  sdf: {settings: model.residual=sdf}
  res: {settings: model.residual=res}

cases:
  # The models of sdf_depth. Under res, a GCN of this depth trains only with a norm.
  cora_gcn:
    settings: dataset=cora preset=none model=gcn model.num_layers=32 optimizer.final_lr_ratio=1 trainer.patience=50
    arms: {res: model.norm=batch}
  cora_graphmamba:
    settings: >-
      dataset=cora model.history=single model.num_layers=32 model.d_state=1 model.d_conv=1
      trainer.max_epochs=200 trainer.patience=50
    only: [sdf]
  minesweeper: {settings: dataset=minesweeper trainer.max_epochs=150}
  # A control: the label is 8 hops away, so a stack that finds it cannot do with much fewer layers.
  far_labels:
    settings: >-
      dataset=far_labels dataset.paths=200 model.history=single model.num_layers=16 model.hidden_channels=16
      model.aggr=max model.norm=layer model.dropout=0 model.d_state=1 model.d_conv=1
      optimizer.weight_decay=0 trainer.max_epochs=100
