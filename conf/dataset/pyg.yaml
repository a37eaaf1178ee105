name: pyg   # a graph, or a list of them, that is given to graphmamba.fit
split: 0    # the seed of the split, or which of several masks, folds or splits of your own to use
folds: null # the number of folds for cross-validation; null: one split
features: auto   # the attributes of nodes to read beside x, such as [x,pos]; auto: types, positions and encodings
missing_labels: null   # the values of y that mean no label, beside NaN; null: for classes of nodes, one negative number
edge_features: true   # false: edge_attr is not read
robust: true   # channels of an unusual size are standardised, and the influence of far values is bounded smoothly
node_identity: null   # of recordings, whether the model learns each node by its name or position; null: if they have the same nodes
missing_features: null
