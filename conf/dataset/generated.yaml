name: generated
nodes: 1000    # the number of nodes to generate
edges: 6000    # the number of edges to generate
classes: 4     # the number of classes
channels: 32   # the number of features
missing_features: null   # true: validation and test nodes have zeros for features
