name: activity
decay: 0.7   # per snapshot
