name: wandb
project: graphmamba
entity: null
group: null
offline: false   # true: needs no account; upload later with `wandb sync`
