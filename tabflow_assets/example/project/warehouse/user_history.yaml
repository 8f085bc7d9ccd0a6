description: Which plan each user had, and from when to when.
history: {of: lake.accounts, key: [user_id], track: [plan]}
