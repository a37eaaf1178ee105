name: far_labels
distance: 8   # hops between a node and its label
paths: 600    # the number of paths to generate
classes: 4    # the number of classes
channels: 4   # the number of features that hold only noise
