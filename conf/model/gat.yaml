defaults:
  - gcn

name: gat
heads: 8
attention_dropout: 0.5
