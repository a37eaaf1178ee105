name: head   # only the output network of an event task, which reads counts of past events
