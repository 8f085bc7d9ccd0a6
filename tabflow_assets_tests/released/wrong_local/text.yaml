.tabflow/.gitignore: |
  *
.tabflow/cache/queries.json: '{"stamp": "2a209d19d7663db5382e29f648ff7639", "entries": {"8750ec4c4a3c6ea31c770f262439d568": {"tables": [["lake.clicks", 1, null]], "fingerprint": "240d03e3bbd7bc07cc83280b39d3ac3f", "function_files": [], "problems": []}, "6b3da6a632617d29514fc6e836e4ba07": {"tables": [["lake.orders", 1, null], ["lake.products", 1, null]], "fingerprint": "14239c70e7e24066a6ade2a3af11f011", "function_files": [], "problems": []}, "209897cc5e4dc2e8cfa193c1ae5ef36d": {"tables": [["lake.orders", 1, null]], "fingerprint": "d012a86ad7ace56aa666988f618412dc", "function_files": [], "problems": []}, "d9a00a47fee12a0d7c107995c00bcb84": {"problems": [], "warnings": [{"file": "warehouse/clicks.sql", "line": 1, "message": "Each run scans all of lake.clicks, which BigQuery bills for. Filter on its partition column, as in: day BETWEEN DATE(@start_time) AND DATE(TIMESTAMP_SUB(@end_time, INTERVAL 1 MICROSECOND))."}], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [["lake.clicks", "ts", true]], "id": [["lake.clicks", "id", true]], "ts": [["lake.clicks", "ts", true]]}, "reads": [["lake.clicks", "id"], ["lake.clicks", "ts"]]}}, "12962d4b00ec9802fda15d492d3e7e3f": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [["lake.orders", "day", true]], "id": [["lake.orders", "id", true]], "name": [["lake.products", "name", true]], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "code"], ["lake.orders", "day"], ["lake.orders", "id"], ["lake.products", "code"], ["lake.products", "name"]]}}, "75031f6d63fddc03aa9b88eb6a9ae78c": {"problems": [], "warnings": [{"file": "mart/three_days.sql", "line": 1, "message": "A day reads lake.orders up to 2 days before those that it declares, so a late change there does not rebuild it. Add `lookback: 2d` to mart/three_days.yaml, or narrow the filter."}], "local_refusal": null, "per_day_reason": "it uses @partition_date (line 1)", "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "day"]]}}}}'
.tabflow/local/warehouse/lake/clicks/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "ts",
     "type": "TIMESTAMP",
     "mode": "REQUIRED"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/lake/orders/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "code",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/lake/products/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "code",
     "type": "STRING",
     "mode": "REQUIRED"
    },
    {
     "name": "name",
     "type": "STRING",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": null,
   "mixed": false
  }
.tabflow/local/warehouse/mart/three_days/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/warehouse/clicks/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "ts",
     "type": "TIMESTAMP",
     "mode": "REQUIRED"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/warehouse/sales/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "id",
     "type": "INT64",
     "mode": "REQUIRED"
    },
    {
     "name": "name",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
exports/three_days.yaml: |
  table: mart.three_days
  columns:
  - day
  - amount
  to: landing/out/three_days/{date}/
lake/clicks.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "ts", "type": "TIMESTAMP", "mode": "REQUIRED"}
  ]
lake/clicks.yaml: |
  load:
    from: landing/clicks/dt={date}/*
  partition:
    column: day
    start: '2026-03-01'
    end: '2026-03-05'
lake/orders.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "code", "type": "STRING", "mode": "NULLABLE"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
lake/orders.yaml: |
  load:
    from: landing/orders/dt={date}/*
  partition:
    column: day
    start: '2026-03-01'
    end: '2026-03-05'
lake/products.schema.json: |
  [
  {"name": "code", "type": "STRING", "mode": "REQUIRED"},
  {"name": "name", "type": "STRING", "mode": "NULLABLE"}
  ]
lake/products.yaml: |
  load:
    from: landing/products/*.csv
landing/clicks/dt=2026-03-01/a.csv: |
  id,ts
  103,2026-03-01T03:00:00Z
  120,2026-03-01T20:00:00Z
landing/clicks/dt=2026-03-02/a.csv: |
  id,ts
  203,2026-03-02T03:00:00Z
  220,2026-03-02T20:00:00Z
landing/clicks/dt=2026-03-03/a.csv: |
  id,ts
  303,2026-03-03T03:00:00Z
  320,2026-03-03T20:00:00Z
landing/clicks/dt=2026-03-04/a.csv: |
  id,ts
  403,2026-03-04T03:00:00Z
  420,2026-03-04T20:00:00Z
landing/clicks/dt=2026-03-05/a.csv: |
  id,ts
  503,2026-03-05T03:00:00Z
  520,2026-03-05T20:00:00Z
landing/clicks/dt=2026-03-05/late.csv: |
  id,ts
  999,2026-03-02T05:00:00Z
landing/orders/dt=2026-03-01/a.csv: |
  id,code,amount
  11,a,1
  12,b,10
landing/orders/dt=2026-03-02/a.csv: |
  id,code,amount
  21,a,2
  22,b,20
landing/orders/dt=2026-03-02/late.csv: |
  id,code,amount
  23,a,2000
landing/orders/dt=2026-03-03/a.csv: |
  id,code,amount
  31,a,3
  32,b,30
landing/orders/dt=2026-03-04/a.csv: |
  id,code,amount
  41,a,4
  42,b,40
landing/orders/dt=2026-03-05/a.csv: |
  id,code,amount
  51,a,5
  52,b,50
landing/out/three_days/2026-03-01/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-01",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.019000Z",
   "source_version": "4d88207df1d345bd",
   "definition": "26c66a7e68e342f69463",
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "files": [
    {
     "name": "part-a285dea2b34d43ceb22cde4c2fd0dd36.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "48b271eab7bedeabeea712e4e6fa5b402edb653b23adb05de35705419f9a8924",
     "md5": "HbyFtg0X3qn/hhfJnyWaTQ=="
    }
   ]
  }
landing/out/three_days/2026-03-02/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-02",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.040000Z",
   "source_version": "aef3d96f0ae841c2",
   "definition": "26c66a7e68e342f69463",
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "files": [
    {
     "name": "part-d38596d21c894200a85a98d92a9016e9.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "227544b53b515ddc0039827a4a10fbbda6cb06dc2f746300ac2a4013f15d8a40",
     "md5": "wZHV58p1AH+8gQ0u7aHBgw=="
    }
   ]
  }
landing/out/three_days/2026-03-03/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-03",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.021000Z",
   "source_version": "4d88207df1d345bd",
   "definition": "26c66a7e68e342f69463",
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "files": [
    {
     "name": "part-e07bd9a09d654e9a9d97ce43242d25d4.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "09b69b89d41aa996dffe90a1ca3b573479e30beb9c1009bead08a838d4387eb3",
     "md5": "eICjm83iudayqpP0GGIwLg=="
    }
   ]
  }
landing/out/three_days/2026-03-04/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-04",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.022000Z",
   "source_version": "4d88207df1d345bd",
   "definition": "26c66a7e68e342f69463",
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "files": [
    {
     "name": "part-a38bc41b1aef4b7b992765659d1cd09a.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "0037c929bd7a2ca2ceac21cfde076610fb85484a034b0188b3efd7b03d610457",
     "md5": "Inj+ai2qec3LKpEKoGGNjg=="
    }
   ]
  }
landing/out/three_days/2026-03-05/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-05",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.023000Z",
   "source_version": "4d88207df1d345bd",
   "definition": "26c66a7e68e342f69463",
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "REQUIRED"
    },
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "files": [
    {
     "name": "part-f0469a6f33eb426985118c4b3555b83d.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "eeaca36a490ddfec2762e6923b96211edb7fb80d73af38b9e9ae91d9132e4c31",
     "md5": "tOTa68jJhDdRb+ukEIcA0Q=="
    }
   ]
  }
landing/products/all.csv: |
  code,name
  a,Ant
  b,Bee
mart/three_days.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
mart/three_days.sql: |
  SELECT @partition_date AS day, SUM(amount) AS amount FROM lake.orders
  WHERE day BETWEEN DATE_SUB(@partition_date, INTERVAL 2 DAY) AND @partition_date
mart/three_days.yaml: |
  partition:
    column: day
tabflow.yaml: |
  name: sandbox
  timezone: UTC
  environments:
    local:
      storage:
        landing: ./landing
warehouse/clicks.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "ts", "type": "TIMESTAMP", "mode": "REQUIRED"}
  ]
warehouse/clicks.sql: |
  SELECT DATE(ts, 'Asia/Tokyo') AS day, id, ts FROM lake.clicks
  WHERE ts >= @start_time AND ts < @end_time
warehouse/clicks.yaml: |
  partition:
    column: day
    timezone: Asia/Tokyo
warehouse/sales.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "name", "type": "STRING", "mode": "NULLABLE"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
warehouse/sales.sql: |
  SELECT o.day, o.id, d.name, o.amount FROM lake.orders AS o LEFT JOIN lake.products AS d USING (code)
  WHERE o.day BETWEEN @start_date AND @end_date
warehouse/sales.yaml: |
  partition:
    column: day
