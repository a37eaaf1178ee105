max_epochs: 200       # the most epochs to train
patience: 100         # stop after this many epochs without a better validation score; null: never
gradient_clip: null   # the largest norm of the gradient; null: no clipping
accelerator: auto     # cpu, gpu, or auto: a CUDA GPU if there is one that torch can run on
devices: 1            # processes on each machine, with a GPU each if GPUs are used
num_machines: 1       # machines that train together
split_batches: true   # several processes divide each batch; false: each draws a whole batch of its own
precision: 32-true    # 32-true, or bf16-mixed for autocast
threads: null         # CPU threads of each process; null: torch's default, shared among the processes
progress_bar: true    # false: print nothing while training
checkpoint_seconds: 5 # the least time between two checkpoints
