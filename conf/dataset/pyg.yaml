name: pyg   # a graph, or a list of them, that is given to graphmamba.fit
split: 0    # the seed of the split, or which of several masks, folds or splits of your own to use
folds: null # the number of folds for cross-validation; null: one split
edge_features: true   # false: edge_attr is not read
robust: true   # channels of an unusual size are standardised, and wild values are bounded
missing_features: null
