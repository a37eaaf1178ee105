name: last_value
