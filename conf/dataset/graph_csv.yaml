name: graph_csv
nodes: null       # a row per node: its name, its label if known, and its features
edges: null       # source,target[,weight], or a square matrix
label: null       # the labels' column, or for regression a list; null: the one named label or class
missing_labels: null   # the texts that mean no label, beside an empty cell; null: NA, null and the like
features: null    # the columns to read; null: all others
ignore: null      # columns to pass over
directed: false   # true: messages go from source to target only
split: 0          # the seed of the 60/20/20 split, unless the nodes have a column named split
robust: true      # a wild feature is read as the nearest ordinary value of its column
missing_features: null

# How to read the files; null: as found.
node_column: null     # the heading or position of the nodes' names
decimal: null         # the decimal mark, . or ,
separator: null       # the character between cells
encoding: null        # such as cp1252 or utf-16; null: UTF-8
header_line: null     # the line of the first table's headings; 0: it has none
reader_version: 2     # the rules for reading; runs and models that name none keep those of version 1
