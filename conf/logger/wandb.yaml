name: wandb           # logs to Weights & Biases as well as to the run folder
project: graphmamba   # the wandb project
entity: null          # the user or team; null: your default
group: null           # null: WANDB_RUN_GROUP, or else one group for each sweep
offline: false        # true: needs no account; upload later with `wandb sync`
