# Validation and test nodes have zeros for features. The SDF paper picks each depth by test accuracy; here one
# further seed's validation score picks it.
name: sdf_missing_features
question: Which model carries features furthest to the nodes that have none?
measure: scores
published: missing_features

settings: dataset.missing_features=true
seeds: 3
search: [model.num_layers=3, model.num_layers=6, model.num_layers=10, model.num_layers=20 optimizer.lr=0.001]

baseline: gcn
arms:
  gcn:
    settings: preset=none model=gcn model.hidden_channels=32 optimizer.final_lr_ratio=1 trainer.max_epochs=300
    published: [gcn, None]
  gcn_batch: {settings: "${..gcn.settings} model.norm=batch", published: [gcn, BatchNorm]}
  gcn_pair: {settings: "${..gcn.settings} model.norm=pair", published: [gcn, PairNorm]}
  gcn_group: {settings: "${..gcn.settings} model.norm=group", published: [gcn, DGN]}
  gcn_decorr: {settings: "${..gcn.settings} task.decorr=0.1", published: [gcn, DeCorr]}
  gcn_drop_edge: {settings: "${..gcn.settings} task.drop_edge=0.3", published: [gcn, DropEdge]}
  gcn_res: {settings: "${..gcn.settings} model.residual=res", published: [gcn, ResGCN]}
  gcnii: {settings: "${..gcn.settings} model=gcnii", published: [gcn, GCNII]}
  gcn_dense: {settings: "${..gcn.settings} model.residual=dense", published: [gcn, DenseGCN]}
  gcn_jk: {settings: "${..gcn.settings} model.residual=jk", published: [gcn, JKNet]}
  gcn_sdf: {settings: "${..gcn.settings} model.residual=sdf", published: [gcn, SDF-GCN]}
  gat: {settings: "${..gcn.settings} model=gat model.heads=1 model.attention_dropout=0", published: [gat, None]}
  gat_batch: {settings: "${..gat.settings} model.norm=batch", published: [gat, BatchNorm]}
  gat_pair: {settings: "${..gat.settings} model.norm=pair", published: [gat, PairNorm]}
  gat_group: {settings: "${..gat.settings} model.norm=group", published: [gat, DGN]}
  gat_decorr: {settings: "${..gat.settings} task.decorr=0.1", published: [gat, DeCorr]}
  gat_drop_edge: {settings: "${..gat.settings} task.drop_edge=0.3", published: [gat, DropEdge]}
  gat_res: {settings: "${..gat.settings} model.residual=res", published: [gat, Res]}
  gat_initial: {settings: "${..gat.settings} model.residual=initial", published: [gat, InitialRes]}
  gat_dense: {settings: "${..gat.settings} model.residual=dense", published: [gat, Dense]}
  gat_jk: {settings: "${..gat.settings} model.residual=jk", published: [gat, JK]}
  gat_sdf: {settings: "${..gat.settings} model.residual=sdf", published: [gat, SDF-GAT]}
  graphmamba: {settings: preset=missing_features, search: []}
  no_mamba: {settings: preset=missing_features model.update=none, search: []}

cases:
  cora: {settings: dataset=cora}
  citeseer: {settings: dataset=citeseer, only: [graphmamba, no_mamba]}
  pubmed: {settings: dataset=pubmed, only: [graphmamba, no_mamba]}

sizes:
  paper:
    seeds: 10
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
      - model.num_layers=15 optimizer.lr=0.001
      - model.num_layers=20 optimizer.lr=0.001
      - model.num_layers=25 optimizer.lr=0.001
      - model.num_layers=30 optimizer.lr=0.001
    cases: {citeseer: {only: null}, pubmed: {only: null}}
