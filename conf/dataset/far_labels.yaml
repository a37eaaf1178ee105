name: far_labels
distance: 8   # hops between a node and its label
paths: 600
classes: 4
channels: 4   # of noise
