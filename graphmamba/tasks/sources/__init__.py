"""Where the data of a task come from: the loader that a config names, or an object that was given to ``fit``."""
