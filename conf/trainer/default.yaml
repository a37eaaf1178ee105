max_epochs: 200
patience: 100         # stop after this many epochs without a better validation score; null: never
gradient_clip: null   # largest norm of the gradient
accelerator: cpu      # cpu or gpu
devices: 1            # processes on each machine
num_machines: 1
precision: 32-true    # or bf16-mixed
threads: null         # per process; null: torch's default, shared among the processes
progress_bar: true
checkpoint_seconds: 5 # least time between two checkpoints
