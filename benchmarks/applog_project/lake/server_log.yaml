load:
  from: landing/server_log/dt={date}/*.json.gz
  wait_for: _SUCCESS
partition: {column: utc_day, timezone: UTC, start: 2026-01-01}
checks:
  unique: [event_id]
  min_rows: 1
