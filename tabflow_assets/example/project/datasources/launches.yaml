name: App launches
project: [Product, Daily]
reads: [mart.daily_active_users]
incremental: true
full_every: 7d
verify: {field: Day, column: day, sums: {Launches: launches}}
