# Whether a model gains from the edges of the data that the command line names. It is trained with the true edges, with
# none, and with shuffled ones. studies/measures/graph.py turns the two contrasts into an answer.
name: graph
question: Does the graph help?
measure: graph
intervals: seeds_and_data

# A preset was tuned with the true edges, and would favour them.
settings: preset=none
seeds: 5

baseline: no_edges
arms:
  true_edges: {}
  no_edges: {settings: ablate_edges=remove}
  shuffled_edges: {settings: ablate_edges=shuffle}

contrasts:
  none: {arm: true_edges, against: no_edges, primary: true}
  shuffled: {arm: true_edges, against: shuffled_edges}

cases:
  data: {settings: "", margin: 0.01, relative: true}
