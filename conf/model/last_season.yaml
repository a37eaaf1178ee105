name: last_season
