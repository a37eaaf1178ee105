name: tgn             # PyG's Temporal Graph Network, for task=next_event
hidden_channels: 100  # channels of the memory, the time encoding and the embedding
neighbours: 10        # latest neighbours that a node attends to
heads: 2              # attention heads
dropout: 0.1          # on the attention weights
