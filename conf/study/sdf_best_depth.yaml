# The SDF paper's accuracy at each model's best depth. Here one further seed's validation score picks the depth.
name: sdf_best_depth
question: Is SDF ahead when every model has its best depth from 1 to 10?
measure: scores
published: best_depth

settings: preset=none optimizer.final_lr_ratio=1 trainer.patience=50
seeds: 3
search:
  - model.num_layers=1
  - model.num_layers=2
  - model.num_layers=3
  - model.num_layers=4
  - model.num_layers=5
  - model.num_layers=6
  - model.num_layers=7
  - model.num_layers=8
  - model.num_layers=9
  - model.num_layers=10

baseline: gcn
arms:
  gcn: {settings: model=gcn, published: [gcn, GCN]}
  gcn_res: {settings: model=gcn model.residual=res, published: [gcn, ResGCN]}
  appnp: {settings: model=appnp, published: [gcn, APPNP]}
  gcnii: {settings: model=gcnii, published: [gcn, GCNII]}
  gcn_dense: {settings: model=gcn model.residual=dense, published: [gcn, DenseGCN]}
  gcn_jk: {settings: model=gcn model.residual=jk, published: [gcn, JKNet]}
  gcn_sdf: {settings: model=gcn model.residual=sdf, published: [gcn, SDF-GCN]}
  gat: {settings: model=gat model.heads=1 model.attention_dropout=0, published: [gat, GAT]}
  gat_res: {settings: "${..gat.settings} model.residual=res", published: [gat, Res-GAT]}
  gat_initial: {settings: "${..gat.settings} model.residual=initial", published: [gat, InitialRes-GAT]}
  gat_dense: {settings: "${..gat.settings} model.residual=dense", published: [gat, Dense-GAT]}
  gat_jk: {settings: "${..gat.settings} model.residual=jk", published: [gat, JK-GAT]}
  gat_sdf: {settings: "${..gat.settings} model.residual=sdf", published: [gat, SDF-GAT]}

cases:
  cora: {settings: dataset=cora}
  coauthor_cs:
    settings: dataset=coauthor_cs
    only: [gcn, gcn_sdf]
    search: [model.num_layers=1, model.num_layers=2, model.num_layers=3]

sizes:
  paper:
    settings: preset=none optimizer.final_lr_ratio=1 trainer.max_epochs=500 trainer.patience=200
    seeds: 10
    cases:
      citeseer: {settings: dataset=citeseer}
      pubmed: {settings: dataset=pubmed}
      coauthor_cs: {only: null, search: null}
      cora_full: {settings: dataset=cora_full}
