# The five findings of "Applying Mamba to GNNs" (Shivottam, 2024), and its two open cures for depth. Each claim is
# judged on test accuracy, paired by seed, with a margin of 2 points, by the rule of graphmamba/studies/verdicts.py.
name: findings
question: Do the first study's findings hold for its network, model=original?

# Every arm has that study's optimiser and hundredfold decay. Rates above its 0.01 let 200 epochs do for 1,000.
settings: >-
  preset=none model.hidden_channels=32 optimizer.name=radam optimizer.final_lr_ratio=0.01
  trainer.max_epochs=200 trainer.patience=100
seeds: 10
search: [optimizer.lr=0.05, optimizer.lr=0.1]

baseline: original
arms:
  original: {settings: model=original model.d_state=4}
  gcn: {settings: model=gcn}
  gat: {settings: model=gat}
  gatv2: {settings: model=gatv2}
  gin: {settings: model=gin}
  ggsnn: {settings: model=ggsnn}
  bare: {settings: "${..original.settings} model.norm=none model.skip=false model.residual=none"}
  attention: {settings: "${..original.settings} model.aggr=attention"}
  no_mamba: {settings: "${..original.settings} model.update=none"}
  depth_4: {settings: "${..original.settings} model.num_layers=4"}
  depth_8: {settings: "${..original.settings} model.num_layers=8"}
  depth_16: {settings: "${..original.settings} model.num_layers=16"}
  mixed_16: {settings: "${..depth_16.settings} model.norm=mixed"}
  sdf_16: {settings: "${..depth_16.settings} model.residual=sdf model.gate=per_node"}
  both_16: {settings: "${..sdf_16.settings} model.norm=mixed"}

contrasts:
  gcn: {claim: 1. level with the classics, arm: original, against: gcn, predicts: equivalent}
  gat: {claim: 1. level with the classics, arm: original, against: gat, predicts: equivalent}
  gatv2: {claim: 1. level with the classics, arm: original, against: gatv2, predicts: equivalent}
  gin: {claim: 1. level with the classics, arm: original, against: gin, predicts: equivalent}
  ggsnn: {claim: 1. level with the classics, arm: original, against: ggsnn, predicts: equivalent}
  bare: {claim: 2. needs norms and skips, arm: bare, against: original, predicts: loss}
  attention: {claim: 3. fixed beats attention, arm: original, against: attention, predicts: gain}
  depth_8: {claim: 4. collapse beyond 4 layers, arm: depth_8, against: depth_4, predicts: loss}
  depth_16: {claim: 4. collapse beyond 4 layers, arm: depth_16, against: depth_4, predicts: loss}
  no_mamba: {claim: 5. no loss without Mamba, arm: no_mamba, against: original, predicts: no_loss}
  nearly_gin: {claim: 5. the rest is nearly GIN, arm: no_mamba, against: gin, predicts: equivalent}
  mixed_helps: {claim: mixed norms help, arm: mixed_16, against: depth_16, predicts: gain}
  sdf_helps: {claim: SDF helps, arm: sdf_16, against: depth_16, predicts: gain}
  mixed_lifts: {claim: mixed norms lift the limit, arm: mixed_16, against: depth_4, predicts: no_loss}
  sdf_lifts: {claim: SDF lifts the limit, arm: sdf_16, against: depth_4, predicts: no_loss}
  both_lift: {claim: the two lift the limit, arm: both_16, against: depth_4, predicts: no_loss}

cases:
  cora: {settings: dataset=cora, margin: 0.02}

sizes:
  # Shows that it runs. Its models are hardly trained.
  quick:
    seeds: 2
    search: [optimizer.lr=0.1 trainer.max_epochs=5]
    run: [generated]
    cases:
      generated: {settings: dataset=generated, margin: 0.02}
  planetoid:
    cases:
      citeseer: {settings: dataset=citeseer, margin: 0.02}
      pubmed: {settings: dataset=pubmed, margin: 0.02}
