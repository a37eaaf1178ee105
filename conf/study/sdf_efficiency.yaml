# It measures time, so run it on a machine that is otherwise idle.
name: sdf_efficiency
question: How much accuracy does a second of training buy, at each depth?
measure: efficiency
level_name: layers

settings: preset=none model=gcn optimizer.final_lr_ratio=1 trainer.max_epochs=100 trainer.threads=1
seeds: 3

baseline: gcn
arms:
  gcn: {}
  res: {settings: model.residual=res}
  sdf: {settings: model.residual=sdf}
  initial: {settings: model.residual=initial}
  dense: {settings: model.residual=dense}
  jk: {settings: model.residual=jk}

cases:
  cora:
    settings: dataset=cora
    only: [gcn, res, sdf, jk]
    levels: &depths
      2: model.num_layers=2
      4: model.num_layers=4
      8: model.num_layers=8
      16: model.num_layers=16 optimizer.lr=0.001
      32: model.num_layers=32 optimizer.lr=0.001
      64: model.num_layers=64 optimizer.lr=0.001

sizes:
  paper:
    seeds: 10
    cases:
      cora: {only: null}
      citeseer: {settings: dataset=citeseer, levels: *depths}
      pubmed: {settings: dataset=pubmed, levels: *depths}
