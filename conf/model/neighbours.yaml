name: neighbours
