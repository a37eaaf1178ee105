name: pubmed
missing_features: null   # true: validation and test nodes have zeros for features
