name: generated
nodes: 1000
edges: 6000
classes: 4
channels: 32
missing_features: null   # true: validation and test nodes have zeros for features
