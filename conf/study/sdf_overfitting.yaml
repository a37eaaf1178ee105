name: sdf_overfitting
question: Does the noise in SDF's gate keep a two-layer GCN from overfitting?
measure: curves

settings: preset=none model=gcn optimizer.final_lr_ratio=1 trainer.max_epochs=500 trainer.patience=null
seeds: 3

baseline: gcn
arms:
  gcn: {}
  sdf: {settings: model.residual=sdf}
  unsampled: {settings: model.residual=sdf model.gate=unsampled}

cases:
  cora: {settings: dataset=cora}
  citeseer: {settings: dataset=citeseer}

sizes:
  paper:
    seeds: 10
    cases: {pubmed: {settings: dataset=pubmed}}
