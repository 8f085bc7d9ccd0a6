.gitignore: |
  .tabflow/
  .env
  landing/
.tabflow/.gitignore: |
  *
.tabflow/cache/queries.json: '{"stamp": "2a209d19d7663db5382e29f648ff7639", "entries": {"9b02d60d2da9d0ed3694dab3ae92e153": {"tables": [["lake.server_log", 9, null], ["lake.users", 10, null]], "fingerprint": "9c4ab9d34acb2a252576c019783d05dc", "function_files": [], "problems": []}, "a314cef50eed355aab8a07fbb1185ed1": {"tables": [["lake.server_log", 3, null]], "fingerprint": "dd3a41a4c5b94b9c2821b208309bc26b", "function_files": [], "problems": []}, "e58cf11fec7ea21c40367f1f65f21082": {"tables": [["warehouse.app_launches", 3, null], ["lake.ads", 16, null]], "fingerprint": "bb024a88fa1ee75ba880ffb37b4f91d1", "function_files": [], "problems": []}, "c9d58e87d9fc8ed281f7f50157c5c201": {"tables": [["warehouse.app_launches", 2, null]], "fingerprint": "b5f8a95eff56e13835c9cda825c5a49b", "function_files": [], "problems": []}, "c48c113e83f92e0bc8cd55687f080aaf": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": "WITH events AS (\n  SELECT DATE(ts, ''Asia/Tokyo'') AS day, user_id, ts\n  FROM lake.server_log\n  WHERE (@start_date = @end_date OR (`server_log`.`utc_day` = DATE(`server_log`.`ts`) OR `server_log`.`utc_day` >= DATE(TIMESTAMP(DATE(`server_log`.`ts`, ''Asia/Tokyo''), ''Asia/Tokyo'')) AND `server_log`.`utc_day` <= DATE(TIMESTAMP(DATE_ADD(DATE(`server_log`.`ts`, ''Asia/Tokyo''), INTERVAL 1 DAY), ''Asia/Tokyo'')))) AND utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)\n    AND ts >= @start_time AND ts < @end_time\n),\n\ngaps AS (\n  SELECT\n    day,\n    user_id,\n    ts,\n    TIMESTAMP_DIFF(ts, LAG(ts) OVER (PARTITION BY day, user_id ORDER BY ts), MINUTE) AS idle_minutes\n  FROM events\n),\n\nnumbered AS (\n  SELECT\n    day,\n    user_id,\n    ts,\n    COUNTIF(idle_minutes IS NULL OR idle_minutes >= 30)\n      OVER (PARTITION BY day, user_id ORDER BY ts) AS session\n  FROM gaps\n)\n\nSELECT\n  day,\n  user_id,\n  session,\n  MIN(ts) AS started_at,\n  TIMESTAMP_DIFF(MAX(ts), MIN(ts), SECOND) AS seconds,\n  COUNT(*) AS events\nFROM numbered\nGROUP BY day, user_id, session\n", "narrow_inputs": ["lake.server_log"], "lineage": {"columns": {"day": [["lake.server_log", "ts", true]], "user_id": [["lake.server_log", "user_id", true]], "session": [["lake.server_log", "ts", true], ["lake.server_log", "user_id", false]], "started_at": [["lake.server_log", "ts", true]], "seconds": [["lake.server_log", "ts", true]], "events": []}, "reads": [["lake.server_log", "ts"], ["lake.server_log", "user_id"], ["lake.server_log", "utc_day"]]}}, "100ce652c4af9dbfc893af3b671776c9": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": "-- A day in Tokyo takes rows from two UTC days. Tabflow waits for both.\nSELECT\n  DATE(l.ts, ''Asia/Tokyo'') AS day,\n  l.ts,\n  l.user_id,\n  l.client.os,\n  u.plan,\n  l.campaign\nFROM lake.server_log AS l\nLEFT JOIN lake.users AS u USING (user_id)\nWHERE (@start_date = @end_date OR (`l`.`utc_day` = DATE(`l`.`ts`) OR `l`.`utc_day` >= DATE(TIMESTAMP(DATE(`l`.`ts`, ''Asia/Tokyo''), ''Asia/Tokyo'')) AND `l`.`utc_day` <= DATE(TIMESTAMP(DATE_ADD(DATE(`l`.`ts`, ''Asia/Tokyo''), INTERVAL 1 DAY), ''Asia/Tokyo'')))) AND l.utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)\n  AND l.ts >= @start_time AND l.ts < @end_time\n  AND l.event = ''app_launch''\n", "narrow_inputs": ["lake.server_log"], "lineage": {"columns": {"day": [["lake.server_log", "ts", true]], "ts": [["lake.server_log", "ts", true]], "user_id": [["lake.server_log", "user_id", true]], "os": [["lake.server_log", "client", true]], "plan": [["lake.users", "plan", true]], "campaign": [["lake.server_log", "campaign", true]]}, "reads": [["lake.server_log", "campaign"], ["lake.server_log", "client"], ["lake.server_log", "event"], ["lake.server_log", "ts"], ["lake.server_log", "user_id"], ["lake.server_log", "utc_day"], ["lake.users", "plan"], ["lake.users", "user_id"]]}}, "adfdc4ba871978b907bf6e4b28d72466": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.ads", "warehouse.app_launches"], "lineage": {"columns": {"day": [["lake.ads", "day", true]], "campaign": [["lake.ads", "campaign", true]], "impressions": [["lake.ads", "impressions", true]], "clicks": [["lake.ads", "clicks", true]], "cost": [["lake.ads", "cost", true]], "users": [["warehouse.app_launches", "user_id", false]], "cost_per_user": [["lake.ads", "cost", true], ["warehouse.app_launches", "user_id", false]]}, "reads": [["lake.ads", "campaign"], ["lake.ads", "clicks"], ["lake.ads", "cost"], ["lake.ads", "day"], ["lake.ads", "impressions"], ["warehouse.app_launches", "campaign"], ["warehouse.app_launches", "day"], ["warehouse.app_launches", "user_id"]]}}, "196787a3e6ab77c7bec493009df2015b": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["warehouse.app_launches"], "lineage": {"columns": {"day": [["warehouse.app_launches", "day", true]], "os": [["warehouse.app_launches", "os", true]], "users": [["warehouse.app_launches", "user_id", false]], "launches": []}, "reads": [["warehouse.app_launches", "day"], ["warehouse.app_launches", "os"], ["warehouse.app_launches", "user_id"]]}}}}'
.tabflow/local/dagster/dagster.yaml: |
  # Written by Tabflow, which replaces it. Edits are lost.
  compute_logs:
    class: NoOpComputeLogManager
    module: dagster._core.storage.noop_compute_log_manager
  event_log_storage:
    class: PooledEventLog
    config:
      base_dir: <project>/.tabflow/local/dagster/history/runs
    module: tabflow_assets.orchestration.history.event_log
  nux:
    enabled: false
  run_storage:
    class: PooledRuns
    config:
      base_dir: <project>/.tabflow/local/dagster/history
    module: tabflow_assets.orchestration.history.sqlite_storage
  schedule_storage:
    class: QuickSchedules
    config:
      base_dir: <project>/.tabflow/local/dagster/schedules
    module: tabflow_assets.orchestration.history.sqlite_storage
  telemetry:
    enabled: false
.tabflow/local/dagster/schedules/schedules.db.dump: "BEGIN TRANSACTION;\nCREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY);\nINSERT INTO \"alembic_version\" VALUES('29b539ebc72a');\nCREATE TABLE asset_daemon_asset_evaluations (\n\tid INTEGER NOT NULL, \n\tevaluation_id INTEGER, \n\tasset_key TEXT, \n\tasset_evaluation_body TEXT, \n\tnum_requested INTEGER, \n\tnum_skipped INTEGER, \n\tnum_discarded INTEGER, \n\tcreate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tPRIMARY KEY (id)\n);\nCREATE TABLE instigators (\n\tid INTEGER NOT NULL, \n\tselector_id VARCHAR(255), \n\trepository_selector_id VARCHAR(255), \n\tstatus VARCHAR(63), \n\tinstigator_type VARCHAR(63), \n\tinstigator_body TEXT, \n\tcreate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tupdate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tPRIMARY KEY (id), \n\tUNIQUE (selector_id)\n);\nCREATE TABLE job_ticks (\n\tid INTEGER NOT NULL, \n\tjob_origin_id VARCHAR(255), \n\tselector_id VARCHAR(255), \n\tstatus VARCHAR(63), \n\ttype VARCHAR(63), \n\ttimestamp TIMESTAMP, \n\ttick_body TEXT, \n\tcreate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tupdate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tPRIMARY KEY (id)\n);\nCREATE TABLE jobs (\n\tid INTEGER NOT NULL, \n\tjob_origin_id VARCHAR(255), \n\tselector_id VARCHAR(255), \n\trepository_origin_id VARCHAR(255), \n\tstatus VARCHAR(63), \n\tjob_type VARCHAR(63), \n\tjob_body TEXT, \n\tcreate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tupdate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tPRIMARY KEY (id), \n\tUNIQUE (job_origin_id)\n);\nCREATE TABLE secondary_indexes (\n\tid INTEGER NOT NULL, \n\tname VARCHAR(512), \n\tcreate_timestamp DATETIME DEFAULT CURRENT_TIMESTAMP, \n\tmigration_completed DATETIME, \n\tPRIMARY KEY (id), \n\tUNIQUE (name)\n);\nINSERT INTO \"secondary_indexes\" VALUES(1,'schedule_jobs_selector_id','2026-12-29 10:14:17','2026-12-29 10:14:17.557826');\nINSERT INTO \"secondary_indexes\" VALUES(2,'schedule_ticks_selector_id','2026-12-29 10:14:17','2026-12-29 10:14:17.597799');\nCREATE UNIQUE INDEX idx_asset_daemon_asset_evaluations_asset_key_evaluation_id ON asset_daemon_asset_evaluations (asset_key, evaluation_id);\nCREATE INDEX ix_asset_daemon_asset_evaluations_evaluation_id ON asset_daemon_asset_evaluations (evaluation_id);\nCREATE INDEX ix_instigators_instigator_type ON instigators (instigator_type);\nCREATE INDEX idx_tick_selector_timestamp ON job_ticks (selector_id, timestamp);\nCREATE INDEX idx_job_tick_timestamp ON job_ticks (job_origin_id, timestamp);\nCREATE INDEX idx_job_tick_status ON job_ticks (job_origin_id, status);\nCREATE INDEX ix_job_ticks_job_origin_id ON job_ticks (job_origin_id);\nCREATE INDEX ix_jobs_job_type ON jobs (job_type);\nCOMMIT;\nPRAGMA journal_mode=WAL;\n"
.tabflow/local/warehouse/lake/ads/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The day in Tokyo"
    },
    {
     "name": "campaign",
     "type": "STRING",
     "mode": "REQUIRED"
    },
    {
     "name": "impressions",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "clicks",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "cost",
     "type": "NUMERIC",
     "mode": "REQUIRED",
     "description": "Yen"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/lake/server_log/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "utc_day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The UTC day of the file that held the row"
    },
    {
     "name": "event_id",
     "type": "STRING",
     "mode": "REQUIRED"
    },
    {
     "name": "ts",
     "type": "TIMESTAMP",
     "mode": "REQUIRED"
    },
    {
     "name": "user_id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "event",
     "type": "STRING",
     "mode": "REQUIRED"
    },
    {
     "name": "campaign",
     "type": "STRING",
     "mode": "NULLABLE",
     "description": "The ad that opened the app, if one did"
    },
    {
     "name": "client",
     "type": "RECORD",
     "mode": "NULLABLE",
     "fields": [
      {
       "name": "os",
       "type": "STRING",
       "mode": "REQUIRED"
      },
      {
       "name": "version",
       "type": "STRING",
       "mode": "NULLABLE"
      }
     ]
    },
    {
     "name": "experiments",
     "type": "STRING",
     "mode": "REPEATED"
    }
   ],
   "partition_column": "utc_day",
   "mixed": false
  }
.tabflow/local/warehouse/lake/users/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "user_id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "email",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "plan",
     "type": "STRING",
     "mode": "REQUIRED"
    },
    {
     "name": "signed_up",
     "type": "DATE",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": null,
   "mixed": false
  }
.tabflow/local/warehouse/mart/ad_report/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The day in Tokyo"
    },
    {
     "name": "campaign",
     "type": "STRING",
     "mode": "REQUIRED"
    },
    {
     "name": "impressions",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "clicks",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "cost",
     "type": "NUMERIC",
     "mode": "REQUIRED",
     "description": "Yen"
    },
    {
     "name": "users",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "cost_per_user",
     "type": "NUMERIC",
     "mode": "NULLABLE",
     "description": "Yen"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/mart/daily_active_users/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The day in Tokyo"
    },
    {
     "name": "os",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "users",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "launches",
     "type": "INT64",
     "mode": "REQUIRED"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/mart/weekly_habits/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The day in Tokyo"
    },
    {
     "name": "active_days",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "users",
     "type": "INT64",
     "mode": "REQUIRED"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/warehouse/app_launches/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The day in Tokyo"
    },
    {
     "name": "ts",
     "type": "TIMESTAMP",
     "mode": "REQUIRED"
    },
    {
     "name": "user_id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "os",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "plan",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "campaign",
     "type": "STRING",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/warehouse/sessions/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED",
     "description": "The day in Tokyo"
    },
    {
     "name": "user_id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "session",
     "type": "INT64",
     "mode": "REQUIRED",
     "description": "From 1, for each user and day"
    },
    {
     "name": "started_at",
     "type": "TIMESTAMP",
     "mode": "REQUIRED"
    },
    {
     "name": "seconds",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "events",
     "type": "INT64",
     "mode": "REQUIRED"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
datasources/acquisition.yaml: |
  name: Acquisition cost
  project: [Marketing, Daily]
  reads: [mart.ad_report, mart.daily_active_users]
datasources/active_users.yaml: |
  name: Active users
  project: [Product, Daily]
  reads: [mart.daily_active_users]
  verify: {field: Day, column: day}
datasources/ad_report.yaml: |
  name: 広告レポート
  project: [Marketing, Daily]
  reads: [mart.ad_report]
  verify: {field: Day, column: day}
datasources/ad_spend.yaml: |
  name: Ad spend
  project: Finance
  reads: [mart.ad_report]
datasources/campaigns.yaml: |
  name: Campaigns
  project: [Marketing, Daily]
  reads: [mart.ad_report]
datasources/company_kpis.yaml: |
  name: Company KPIs
  project: Management
  reads: [mart.daily_active_users, mart.ad_report, mart.weekly_habits]
  fresh_within: 2h
datasources/engagement.yaml: |
  name: Engagement
  project: [Product, Weekly]
  reads: [mart.weekly_habits, mart.daily_active_users]
datasources/habits.yaml: |
  name: Weekly habits
  project: [Product, Weekly]
  reads: [mart.weekly_habits]
datasources/launches.yaml: |
  name: App launches
  project: [Product, Daily]
  reads: [mart.daily_active_users]
datasources/plans.yaml: |
  name: Usage by plan
  project: [Product, Daily]
  reads: [warehouse.app_launches]
datasources/platforms.yaml: |
  name: Platforms
  project: [Product, Daily]
  reads: [mart.daily_active_users]
datasources/sessions.yaml: |
  name: Sessions
  project: [Product, Daily]
  reads: [warehouse.sessions]
lake/ads.schema.json: |
  [
    {"name": "day", "type": "DATE", "mode": "REQUIRED", "description": "The day in Tokyo"},
    {"name": "campaign", "type": "STRING", "mode": "REQUIRED"},
    {"name": "impressions", "type": "INT64", "mode": "REQUIRED"},
    {"name": "clicks", "type": "INT64", "mode": "REQUIRED"},
    {"name": "cost", "type": "NUMERIC", "mode": "REQUIRED", "description": "Yen"}
  ]
lake/ads.yaml: |
  description: The ad platform's daily report, as its console exports it.
  load:
    from: landing/ads/{date:%Y/%m/%d}/report.csv
    columns: {日付: day, キャンペーン: campaign, 表示回数: impressions, クリック数: clicks, 費用: cost}
    totals_row: 合計
  partition: {column: day, start: 2026-03-02, end: 2026-03-22}
  checks:
    unique: [campaign]
lake/server_log.schema.json: |
  [
    {"name": "utc_day", "type": "DATE", "mode": "REQUIRED", "description": "The UTC day of the file that held the row"},
    {"name": "event_id", "type": "STRING", "mode": "REQUIRED"},
    {"name": "ts", "type": "TIMESTAMP", "mode": "REQUIRED"},
    {"name": "user_id", "type": "INT64", "mode": "REQUIRED"},
    {"name": "event", "type": "STRING", "mode": "REQUIRED"},
    {"name": "campaign", "type": "STRING", "mode": "NULLABLE", "description": "The ad that opened the app, if one did"},
    {"name": "client", "type": "RECORD", "mode": "NULLABLE", "fields": [
      {"name": "os", "type": "STRING", "mode": "REQUIRED"},
      {"name": "version", "type": "STRING", "mode": "NULLABLE"}
    ]},
    {"name": "experiments", "type": "STRING", "mode": "REPEATED"}
  ]
lake/server_log.yaml: |
  description: The API servers' log, delivered by UTC day.
  load:
    from: landing/server_log/dt={date}/*.jsonl.gz
    wait_for: _SUCCESS
  partition: {column: utc_day, timezone: UTC, start: 2026-03-01, end: 2026-03-22}
  checks:
    unique: [event_id]
    min_rows: 1
lake/users.schema.json: |
  [
    {"name": "user_id", "type": "INT64", "mode": "REQUIRED"},
    {"name": "email", "type": "STRING", "mode": "NULLABLE"},
    {"name": "plan", "type": "STRING", "mode": "REQUIRED"},
    {"name": "signed_up", "type": "DATE", "mode": "NULLABLE"}
  ]
lake/users.yaml: |
  description: A snapshot of the app's users. Each delivery replaces the last.
  load:
    from: landing/users/*.parquet
    keep: latest
  checks:
    unique: [user_id]
    accepted_values: {plan: [free, pro, team]}
  personal: [email]
landing/server_log/dt=2026-03-01/_SUCCESS: ''
landing/server_log/dt=2026-03-02/_SUCCESS: ''
landing/server_log/dt=2026-03-03/_SUCCESS: ''
landing/server_log/dt=2026-03-04/_SUCCESS: ''
landing/server_log/dt=2026-03-05/_SUCCESS: ''
landing/server_log/dt=2026-03-06/_SUCCESS: ''
landing/server_log/dt=2026-03-07/_SUCCESS: ''
landing/server_log/dt=2026-03-08/_SUCCESS: ''
landing/server_log/dt=2026-03-09/_SUCCESS: ''
landing/server_log/dt=2026-03-10/_SUCCESS: ''
landing/server_log/dt=2026-03-11/_SUCCESS: ''
landing/server_log/dt=2026-03-12/_SUCCESS: ''
landing/server_log/dt=2026-03-13/_SUCCESS: ''
landing/server_log/dt=2026-03-14/_SUCCESS: ''
landing/server_log/dt=2026-03-15/_SUCCESS: ''
landing/server_log/dt=2026-03-16/_SUCCESS: ''
landing/server_log/dt=2026-03-17/_SUCCESS: ''
landing/server_log/dt=2026-03-18/_SUCCESS: ''
landing/server_log/dt=2026-03-19/_SUCCESS: ''
landing/server_log/dt=2026-03-20/_SUCCESS: ''
landing/server_log/dt=2026-03-21/_SUCCESS: ''
landing/server_log/dt=2026-03-22/_SUCCESS: ''
mart/ad_report.schema.json: |
  [
    {"name": "day", "type": "DATE", "mode": "REQUIRED", "description": "The day in Tokyo"},
    {"name": "campaign", "type": "STRING", "mode": "REQUIRED"},
    {"name": "impressions", "type": "INT64", "mode": "REQUIRED"},
    {"name": "clicks", "type": "INT64", "mode": "REQUIRED"},
    {"name": "cost", "type": "NUMERIC", "mode": "REQUIRED", "description": "Yen"},
    {"name": "users", "type": "INT64", "mode": "REQUIRED"},
    {"name": "cost_per_user", "type": "NUMERIC", "mode": "NULLABLE", "description": "Yen"}
  ]
mart/ad_report.sql: |
  WITH arrivals AS (
    SELECT day, campaign, COUNT(DISTINCT user_id) AS users
    FROM warehouse.app_launches
    WHERE day BETWEEN @start_date AND @end_date
    GROUP BY day, campaign
  )

  SELECT
    ads.day,
    ads.campaign,
    ads.impressions,
    ads.clicks,
    ads.cost,
    IFNULL(arrivals.users, 0) AS users,
    ROUND(SAFE_DIVIDE(ads.cost, arrivals.users), 2) AS cost_per_user
  FROM lake.ads AS ads
  LEFT JOIN arrivals ON arrivals.day = ads.day AND arrivals.campaign = ads.campaign
  WHERE ads.day BETWEEN @start_date AND @end_date
mart/ad_report.yaml: |
  description: What each campaign cost, and how many users it brought to the app.
  partition: {column: day}
  checks:
    unique: [campaign]
mart/daily_active_users.schema.json: |
  [
    {"name": "day", "type": "DATE", "mode": "REQUIRED", "description": "The day in Tokyo"},
    {"name": "os", "type": "STRING", "mode": "NULLABLE"},
    {"name": "users", "type": "INT64", "mode": "REQUIRED"},
    {"name": "launches", "type": "INT64", "mode": "REQUIRED"}
  ]
mart/daily_active_users.sql: |
  SELECT day, os, COUNT(DISTINCT user_id) AS users, COUNT(*) AS launches
  FROM warehouse.app_launches
  WHERE day BETWEEN @start_date AND @end_date
  GROUP BY day, os
mart/daily_active_users.yaml: |
  description: Users who launched the app, by day and operating system.
  partition: {column: day}
  checks:
    unique: [os]
    min_rows: 1
mart/weekly_habits.py: |
  """On how many of the last seven days did each user come?"""

  from datetime import date

  import pandas as pd


  def build(inputs: dict[str, pd.DataFrame], day: date) -> pd.DataFrame:
      active_days = inputs["warehouse.sessions"].groupby("user_id")["day"].nunique()
      users = active_days.value_counts().rename_axis("active_days").reset_index(name="users")
      return users.assign(day=day)
mart/weekly_habits.schema.json: |
  [
    {"name": "day", "type": "DATE", "mode": "REQUIRED", "description": "The day in Tokyo"},
    {"name": "active_days", "type": "INT64", "mode": "REQUIRED"},
    {"name": "users", "type": "INT64", "mode": "REQUIRED"}
  ]
mart/weekly_habits.yaml: |
  description: Users by how many of the last seven days they came on.
  partition: {column: day}
  inputs:
    warehouse.sessions: {back: 6d}
tabflow.yaml: |
  name: calendar_demo
  description: A small calendar app's logs, ads and users, from files to Tableau. The data is invented.
  timezone: Asia/Tokyo
  environments:
    local:
      storage: {landing: ./landing}
    prod:
      storage: {landing: "gs://${LANDING_BUCKET}"}
      bigquery:
        project: ${GCP_PROJECT}
        maximum_bytes_billed: 20GB
      tableau:
        server: ${TABLEAU_SERVER}
        site: ${TABLEAU_SITE}
        token_name: tabflow
        token_secret: ${TABLEAU_TOKEN}
tests/ad_report_keeps_campaigns_without_users.yaml: |
  description: A user counts once, and a campaign that brought nobody has no cost per user.
  table: mart.ad_report
  day: 2026-03-10
  given:
    lake.ads:
      - {campaign: spring, impressions: 900, clicks: 30, cost: 1001}
      - {campaign: radio, impressions: 100, clicks: 0, cost: 500}
    warehouse.app_launches:
      - {user_id: 1, campaign: spring}
      - {user_id: 1, campaign: spring}
      - {user_id: 2, campaign: spring}
      - {user_id: 3}
  expect:
    - {campaign: spring, users: 2, cost_per_user: 500.5}
    - {campaign: radio, users: 0, cost_per_user: null}
tests/habits_look_back_seven_days.yaml: |
  description: Two sessions on one day count once, and the eighth day back does not count.
  table: mart.weekly_habits
  day: 2026-03-10
  given:
    warehouse.sessions: |
      day, user_id
      2026-03-03, 1
      2026-03-04, 1
      2026-03-10, 1
      2026-03-10, 2
      2026-03-10, 2
      2026-03-07, 3
  expect:
    - {active_days: 1, users: 2}
    - {active_days: 2, users: 1}
tests/launches_follow_tokyo_days.yaml: |
  description: A day in Tokyo starts at 15:00 UTC, so it takes launches from two days of logs.
  table: warehouse.app_launches
  day: 2026-03-10
  given:
    lake.server_log:
      - {utc_day: 2026-03-09, ts: 2026-03-09T14:59:59Z, user_id: 1, event: app_launch}
      - {utc_day: 2026-03-09, ts: 2026-03-09T15:00:00Z, user_id: 1, event: app_launch, client: {os: ios}}
      - {utc_day: 2026-03-10, ts: 2026-03-10T03:00:00Z, user_id: 1, event: view_month}
      - {utc_day: 2026-03-10, ts: 2026-03-10T14:59:59Z, user_id: 2, event: app_launch, client: {os: web}}
      - {utc_day: 2026-03-10, ts: 2026-03-10T15:00:00Z, user_id: 2, event: app_launch}
    lake.users:
      - {user_id: 1, plan: pro}
  expect:
    - {ts: 2026-03-10T00:00:00+09:00, user_id: 1, os: ios, plan: pro}
    - {ts: 2026-03-10T23:59:59+09:00, user_id: 2, os: web, plan: null}
tests/sessions_end_after_30_idle_minutes.yaml: |
  description: A pause just under 30 minutes continues a session, and one of 30 starts the next.
  table: warehouse.sessions
  day: 2026-03-10
  given:
    lake.server_log: |
      user_id, ts
      1, 2026-03-10 10:00:00+09:00
      1, 2026-03-10 10:29:59+09:00
      1, 2026-03-10 10:59:59+09:00
      2, 2026-03-10 10:15:00+09:00
  expect: |
    user_id, session, seconds, events
    1, 1, 1799, 2
    1, 2, 0, 1
    2, 1, 0, 1
warehouse/app_launches.schema.json: |
  [
    {"name": "day", "type": "DATE", "mode": "REQUIRED", "description": "The day in Tokyo"},
    {"name": "ts", "type": "TIMESTAMP", "mode": "REQUIRED"},
    {"name": "user_id", "type": "INT64", "mode": "REQUIRED"},
    {"name": "os", "type": "STRING", "mode": "NULLABLE"},
    {"name": "plan", "type": "STRING", "mode": "NULLABLE"},
    {"name": "campaign", "type": "STRING", "mode": "NULLABLE"}
  ]
warehouse/app_launches.sql: |
  -- A day in Tokyo takes rows from two UTC days. Tabflow waits for both.
  SELECT
    DATE(l.ts, 'Asia/Tokyo') AS day,
    l.ts,
    l.user_id,
    l.client.os,
    u.plan,
    l.campaign
  FROM lake.server_log AS l
  LEFT JOIN lake.users AS u USING (user_id)
  WHERE l.utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)
    AND l.ts >= @start_time AND l.ts < @end_time
    AND l.event = 'app_launch'
warehouse/app_launches.yaml: |
  description: One row for each launch of the app, by the day in Tokyo.
  partition: {column: day}
  checks:
    accepted_values: {os: [ios, android, web]}
warehouse/sessions.schema.json: |
  [
    {"name": "day", "type": "DATE", "mode": "REQUIRED", "description": "The day in Tokyo"},
    {"name": "user_id", "type": "INT64", "mode": "REQUIRED"},
    {"name": "session", "type": "INT64", "mode": "REQUIRED", "description": "From 1, for each user and day"},
    {"name": "started_at", "type": "TIMESTAMP", "mode": "REQUIRED"},
    {"name": "seconds", "type": "INT64", "mode": "REQUIRED"},
    {"name": "events", "type": "INT64", "mode": "REQUIRED"}
  ]
warehouse/sessions.sql: |
  WITH events AS (
    SELECT DATE(ts, 'Asia/Tokyo') AS day, user_id, ts
    FROM lake.server_log
    WHERE utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)
      AND ts >= @start_time AND ts < @end_time
  ),

  gaps AS (
    SELECT
      day,
      user_id,
      ts,
      TIMESTAMP_DIFF(ts, LAG(ts) OVER (PARTITION BY day, user_id ORDER BY ts), MINUTE) AS idle_minutes
    FROM events
  ),

  numbered AS (
    SELECT
      day,
      user_id,
      ts,
      COUNTIF(idle_minutes IS NULL OR idle_minutes >= 30)
        OVER (PARTITION BY day, user_id ORDER BY ts) AS session
    FROM gaps
  )

  SELECT
    day,
    user_id,
    session,
    MIN(ts) AS started_at,
    TIMESTAMP_DIFF(MAX(ts), MIN(ts), SECOND) AS seconds,
    COUNT(*) AS events
  FROM numbered
  GROUP BY day, user_id, session
warehouse/sessions.yaml: |
  description: A user's visits. One ends after 30 idle minutes, or at midnight in Tokyo.
  partition: {column: day}
  checks:
    unique: [user_id, session]
