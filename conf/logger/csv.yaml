name: csv   # logs to epochs.csv and train.log in the run folder, and nowhere else
