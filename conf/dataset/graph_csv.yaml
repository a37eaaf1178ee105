name: graph_csv
nodes: null       # a row per node: its name, its label if known, and its features
edges: null       # source,target[,weight], or a square matrix
label: null       # the labels' column; null: the one named label or class
missing_labels: null   # the texts that mean no label, beside an empty cell; null: NA, null and the like
features: null    # the columns to read; null: all others
ignore: null      # columns to pass over
directed: false   # true: messages go from source to target only
split: 0          # the seed of the 60/20/20 split, unless the nodes have a column named split
missing_features: null

# How to read the files; null: as found.
node_column: null
decimal: null
separator: null
encoding: null
header_line: null
