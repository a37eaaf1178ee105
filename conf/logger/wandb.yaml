name: wandb           # logs to Weights & Biases as well as to the run folder
project: graphmamba   # the wandb project
entity: null          # the user or team; null: your default
group: null           # null: WANDB_RUN_GROUP, or else one group for the seeds of each arm of a sweep or a study
offline: false        # true: needs no account; upload later with `wandb sync`
save_model: false     # true: also log the saved model as an artifact
