name: sdf_smoothness
question: Do nodes of high degree become alike first, and does SDF keep them apart?
measure: smoothness
level_name: layers

settings: >-
  preset=none model=gcn model.hidden_channels=32 model.dropout=0 model.input_dropout=0
  optimizer.final_lr_ratio=1 trainer.patience=50
seeds: 3

baseline: gcn
arms:
  gcn: {}
  res: {settings: model.residual=res}
  sdf: {settings: model.residual=sdf}

cases:
  cora:
    settings: dataset=cora
    levels: {8: model.num_layers=8, 32: model.num_layers=32 optimizer.lr=0.001}

sizes:
  paper:
    seeds: 10
    cases:
      cora:
        levels: &depths
          2: model.num_layers=2
          4: model.num_layers=4
          8: model.num_layers=8
          16: model.num_layers=16 optimizer.lr=0.001
          32: model.num_layers=32 optimizer.lr=0.001
          64: model.num_layers=64 optimizer.lr=0.001
      citeseer: {settings: dataset=citeseer, levels: *depths}
      pubmed: {settings: dataset=pubmed, levels: *depths}
