"""From the ``dataset`` section of a config to data. A file and a DataFrame take the same way."""
