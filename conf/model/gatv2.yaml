defaults:
  - gcn

name: gatv2
heads: 8
attention_dropout: 0.5
