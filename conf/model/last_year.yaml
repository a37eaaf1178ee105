name: last_year
