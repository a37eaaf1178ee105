# The SDF paper's accuracy by depth. Its GCN "Res" rows are GCNII, so gcn_res has no figure beside it.
name: sdf_depth
question: Which residuals keep GCN and GAT accurate at 16 and 32 layers?
measure: scores
published: by_depth
level_name: layers

settings: preset=none optimizer.final_lr_ratio=1 trainer.patience=50
seeds: 3

baseline: gcn
arms:
  gcn: {settings: model=gcn, published: [gcn, None]}
  gcn_res: {settings: model=gcn model.residual=res}
  gcn_initial: {settings: model=gcn model.residual=initial, published: [gcn, InitialRes]}
  gcn_dense: {settings: model=gcn model.residual=dense, published: [gcn, Dense]}
  gcn_jk: {settings: model=gcn model.residual=jk, published: [gcn, JK]}
  gcn_sdf: {settings: model=gcn model.residual=sdf, published: [gcn, SDF]}
  gat: {settings: model=gat model.heads=1 model.attention_dropout=0, published: [gat, None]}
  gat_res: {settings: "${..gat.settings} model.residual=res", published: [gat, Res]}
  gat_initial: {settings: "${..gat.settings} model.residual=initial", published: [gat, InitialRes]}
  gat_dense: {settings: "${..gat.settings} model.residual=dense", published: [gat, Dense]}
  gat_jk: {settings: "${..gat.settings} model.residual=jk", published: [gat, JK]}
  gat_sdf: {settings: "${..gat.settings} model.residual=sdf", published: [gat, SDF]}
  # Cora's preset, with a Mamba layer at length 1 for each hop.
  graphmamba:
    settings: >-
      preset=cora_node_graphmamba model.history=single model.d_state=1 model.d_conv=1
      optimizer.final_lr_ratio=0.1 trainer.max_epochs=200

cases:
  cora:
    settings: dataset=cora
    levels: &depths {2: model.num_layers=2, 16: model.num_layers=16, 32: model.num_layers=32}
    only: &paper
      [gcn, gcn_res, gcn_initial, gcn_dense, gcn_jk, gcn_sdf, gat, gat_res, gat_initial, gat_dense, gat_jk, gat_sdf]
  citeseer:
    settings: dataset=citeseer
    levels: *depths
    only: [gcn, gcn_sdf, gat, gat_sdf]
    # Its validation score stalls early and rises again, so these two are not stopped.
    arms: {gcn_sdf: trainer.patience=200, gat_sdf: trainer.patience=200}
  pubmed: {settings: dataset=pubmed, levels: *depths, only: [gcn, gcn_sdf, gat, gat_sdf]}
  cora_graphmamba:
    settings: dataset=cora
    levels: {2: model.num_layers=2, 32: model.num_layers=32, 64: model.num_layers=64}
    only: [graphmamba]

sizes:
  paper:
    settings: preset=none optimizer.final_lr_ratio=1 trainer.max_epochs=500 trainer.patience=200
    seeds: 10
    cases: {citeseer: {only: *paper}, pubmed: {only: *paper}}
