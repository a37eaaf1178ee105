name: yesterday
