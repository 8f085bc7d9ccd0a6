description: Each open account and its plan, as billing dumps them every night.
load:
  from: landing/accounts/{date}.csv
partition: {column: day, start: 2026-03-01, end: 2026-03-22}
checks:
  unique: [user_id]
  references: {user_id: lake.users.user_id}
