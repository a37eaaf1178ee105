name: last_week
