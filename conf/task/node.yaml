name: node
select_by: accuracy   # the validation score that picks the epoch: accuracy, loss, or with two classes auroc
batch_size: null      # labelled nodes per step, each with a sampled neighbourhood; null: the whole graph
fanouts: [10, 5]      # with batch_size: neighbours drawn per node, at each distance
