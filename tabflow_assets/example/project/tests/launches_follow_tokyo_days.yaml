description: A day in Tokyo starts at 15:00 UTC, and takes its launches from any day of logs.
table: warehouse.app_launches
day: 2026-03-10
given:
  lake.server_log:
    - {utc_day: 2026-03-09, ts: 2026-03-09T14:59:59Z, user_id: 1, event: app_launch}
    - {utc_day: 2026-03-09, ts: 2026-03-09T15:00:00Z, user_id: 1, event: app_launch, client: {os: ios}}
    - {utc_day: 2026-03-10, ts: 2026-03-10T03:00:00Z, user_id: 1, event: view_month}
    - {utc_day: 2026-03-10, ts: 2026-03-10T14:59:59Z, user_id: 2, event: app_launch, client: {os: web}}
    - {utc_day: 2026-03-10, ts: 2026-03-10T15:00:00Z, user_id: 2, event: app_launch}
    - {utc_day: 2026-03-14, ts: 2026-03-10T01:00:00Z, user_id: 3, event: app_launch, client: {os: ios}}
  lake.users:
    - {user_id: 1, plan: pro}
expect:
  - {ts: 2026-03-10T00:00:00+09:00, user_id: 1, os: ios, plan: pro}
  - {ts: 2026-03-10T23:59:59+09:00, user_id: 2, os: web, plan: null}
  - {ts: 2026-03-10T10:00:00+09:00, user_id: 3, os: ios, plan: null}
