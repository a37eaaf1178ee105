name: seasonal_rule
