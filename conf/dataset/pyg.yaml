name: pyg   # a graph, or a list of them, that is given to graphmamba.fit
split: 0    # the seed of the split, or which of several masks to use
robust: true   # channels of an unusual size are standardised, and wild values are bounded
missing_features: null
