name: cora_full
split: null   # the seed of the random split; null: the run's seed
missing_features: null
