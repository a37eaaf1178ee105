# The SDF paper prints its residual with both signs. Its figures are those of contrast, which its code uses.
name: sdf_signs
question: Does it matter whether the residual moves away from a layer's output, or towards it?
measure: scores
published: by_depth
level_name: layers

settings: preset=none model.residual=sdf optimizer.final_lr_ratio=1 trainer.patience=50
seeds: 3

baseline: gcn_contrast
arms:
  gcn_contrast: {settings: model=gcn, published: [gcn, SDF]}
  gcn_blend: {settings: model=gcn model.form=blend}
  gat_contrast: {settings: model=gat model.heads=1 model.attention_dropout=0, published: [gat, SDF]}
  gat_blend: {settings: "${..gat_contrast.settings} model.form=blend"}

cases:
  cora:
    settings: dataset=cora
    levels: &depths {2: model.num_layers=2, 16: model.num_layers=16, 32: model.num_layers=32}

sizes:
  paper:
    seeds: 10
    cases:
      citeseer: {settings: dataset=citeseer, levels: *depths}
      pubmed: {settings: dataset=pubmed, levels: *depths}
