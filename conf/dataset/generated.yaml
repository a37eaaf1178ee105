name: generated
nodes: 1000
edges: 6000
classes: 4
channels: 32
