.tabflow/.gitignore: |
  *
.tabflow/cache/queries.json: '{"stamp": "2a209d19d7663db5382e29f648ff7639", "entries": {"8750ec4c4a3c6ea31c770f262439d568": {"tables": [["lake.clicks", 1, null]], "fingerprint": "240d03e3bbd7bc07cc83280b39d3ac3f", "function_files": [], "problems": []}, "c0876914cadb40802ef75e785115483e": {"tables": [["lake.orders", 1, null], ["lake.owners", 1, null]], "fingerprint": "6a53e6cf707eefaddd8d417453f1fe73", "function_files": [], "problems": []}, "6b3da6a632617d29514fc6e836e4ba07": {"tables": [["lake.orders", 1, null], ["lake.products", 1, null]], "fingerprint": "14239c70e7e24066a6ade2a3af11f011", "function_files": [], "problems": []}, "0bd4e39eea83dea59b975aa4716733a9": {"tables": [["lake.views", 1, null]], "fingerprint": "5e2c8e120aca6b2fc69a7d589e4251e0", "function_files": [], "problems": []}, "bb3e6d69af1135f871eb8b6b4136c773": {"tables": [["warehouse.sales", 1, null]], "fingerprint": "bf1bb3ec39fc16189ddbf9154cf94552", "function_files": [], "problems": []}, "209897cc5e4dc2e8cfa193c1ae5ef36d": {"tables": [["lake.orders", 1, null]], "fingerprint": "d012a86ad7ace56aa666988f618412dc", "function_files": [], "problems": []}, "f613c5aec08b9a5f1fe373b7984cf737": {"tables": [["warehouse.sales", 1, null]], "fingerprint": "1befd4627ba79e8f013908319f5915b6", "function_files": [], "problems": []}, "dd746756d0a6f6ca76930c63b111eb3e": {"tables": [["lake.orders", 1, null]], "fingerprint": "ae4f06149a905d43d5515fbb0afb1921", "function_files": [], "problems": []}, "d9a00a47fee12a0d7c107995c00bcb84": {"problems": [], "warnings": [{"file": "warehouse/clicks.sql", "line": 1, "message": "Each run scans all of lake.clicks, which BigQuery bills for. Filter on its partition column, as in: day BETWEEN DATE(@start_time) AND DATE(TIMESTAMP_SUB(@end_time, INTERVAL 1 MICROSECOND))."}], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [["lake.clicks", "ts", true]], "id": [["lake.clicks", "id", true]], "ts": [["lake.clicks", "ts", true]]}, "reads": [["lake.clicks", "id"], ["lake.clicks", "ts"]]}}, "5aa9252740def493b56d78bd499bb3bb": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [["lake.orders", "day", true]], "id": [["lake.orders", "id", true]], "name": [["lake.owners", "name", true]], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "code"], ["lake.orders", "day"], ["lake.orders", "id"], ["lake.owners", "code"], ["lake.owners", "name"]]}}, "12962d4b00ec9802fda15d492d3e7e3f": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [["lake.orders", "day", true]], "id": [["lake.orders", "id", true]], "name": [["lake.products", "name", true]], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "code"], ["lake.orders", "day"], ["lake.orders", "id"], ["lake.products", "code"], ["lake.products", "name"]]}}, "07c6fc453f89d615a7ecdd61514d3f4b": {"problems": [], "warnings": [{"file": "warehouse/views.sql", "line": 1, "message": "Each run scans all of lake.views, which BigQuery bills for. Filter on its partition column, as in: day BETWEEN DATE(@start_time) AND DATE(TIMESTAMP_SUB(@end_time, INTERVAL 1 MICROSECOND))."}], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [["lake.views", "ts", true]], "id": [["lake.views", "id", true]], "ts": [["lake.views", "ts", true]]}, "reads": [["lake.views", "id"], ["lake.views", "ts"]]}}, "75031f6d63fddc03aa9b88eb6a9ae78c": {"problems": [], "warnings": [{"file": "mart/three_days.sql", "line": 1, "message": "A day reads lake.orders up to 2 days before those that it declares, so a late change there does not rebuild it. Add `lookback: 2d` to mart/three_days.yaml, or narrow the filter."}], "local_refusal": null, "per_day_reason": "it uses @partition_date (line 1)", "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "day"]]}}, "c520307f62263cc274307e5b6c33ab08": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": "it uses @partition_date (line 1)", "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "day"]]}}, "fe7a3e8a15e0383517865c2858492451": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["warehouse.sales"], "lineage": {"columns": {"day": [["warehouse.sales", "day", true]], "amount": [["warehouse.sales", "amount", true]]}, "reads": [["warehouse.sales", "amount"], ["warehouse.sales", "day"]]}}, "c850a4139d35eee6b1984d34d04f1033": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"amount": [["warehouse.sales", "amount", true]]}, "reads": [["warehouse.sales", "amount"]]}}}}'
bucket:_extracted/lake.rates/2026-03-01.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.023000+00:00", "final": true, "file_digest": "crc32c:33:TAHn8g==", "content": "rows:45f0fe7d9f398de0793d0a061783a766", "rows": 1, "sources": []}'
bucket:_extracted/lake.rates/2026-03-02.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.022000+00:00", "final": true, "file_digest": "crc32c:34:9xqKYQ==", "content": "rows:ad12bdeb2a82d1b4eb524d1c9fedbda3", "rows": 1, "sources": []}'
bucket:_extracted/lake.rates/2026-03-03.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.021000+00:00", "final": true, "file_digest": "crc32c:34:IKfdmA==", "content": "rows:7cc74b3f182a0e4f67a90c92dd36fcf5", "rows": 1, "sources": []}'
bucket:_extracted/lake.rates/2026-03-04.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.020000+00:00", "final": true, "file_digest": "crc32c:34:drKzJQ==", "content": "rows:86aafa0f97c736a371005d4c87a4d873", "rows": 1, "sources": []}'
bucket:_extracted/lake.rates/2026-03-05.receipt: '{"format": 1, "fetched_at": "2026-03-07T12:00:00.037000+00:00", "final": true, "file_digest": "crc32c:34:K/Pm2g==", "content": "rows:4e70bc7520366bf7ee165bf5857a2f3e", "rows": 1, "sources": []}'
bucket:clicks/dt=2026-03-01/a.csv: |
  id,ts
  103,2026-03-01T03:00:00Z
  120,2026-03-01T20:00:00Z
bucket:clicks/dt=2026-03-02/a.csv: |
  id,ts
  203,2026-03-02T03:00:00Z
  220,2026-03-02T20:00:00Z
bucket:clicks/dt=2026-03-03/a.csv: |
  id,ts
  303,2026-03-03T03:00:00Z
  320,2026-03-03T20:00:00Z
bucket:clicks/dt=2026-03-04/a.csv: |
  id,ts
  403,2026-03-04T03:00:00Z
  420,2026-03-04T20:00:00Z
bucket:clicks/dt=2026-03-05/a.csv: |
  id,ts
  503,2026-03-05T03:00:00Z
  520,2026-03-05T20:00:00Z
bucket:clicks/dt=2026-03-05/late.csv: |
  id,ts
  999,2026-03-02T05:00:00Z
bucket:orders/dt=2026-03-01/a.csv: |
  id,code,amount
  11,a,1
  12,b,10
bucket:orders/dt=2026-03-01/late.csv: |
  id,code,amount
  13,a,1000
bucket:orders/dt=2026-03-02/a.csv: |
  id,code,amount
  21,a,2
  22,b,20
bucket:orders/dt=2026-03-02/late.csv: |
  id,code,amount
  23,a,2000
bucket:orders/dt=2026-03-03/a.csv: |
  id,code,amount
  31,a,3
  32,b,30
bucket:orders/dt=2026-03-03/b.csv: |
  id,code,amount
  33,a,300
  34,a,many
bucket:orders/dt=2026-03-05/a.csv: |
  id,code,amount
  51,a,5
  52,b,50
bucket:out/books/2026-03-01/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-01",
   "timezone": "UTC",
   "exported_at": "2026-03-08T12:00:00.022000Z",
   "source_version": "86057e8a1a51451f",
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
     "name": "part-9d4de36d5c234cd8a1df0a3d943175ae.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "fb395e65de9fc4bfabcb41547b8ea7234cb20621b27cabdec524b3fc4482d2db",
     "md5": "r8jDaepCZ5w4noKu5b1jaw=="
    }
   ]
  }
bucket:out/books/2026-03-02/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-02",
   "timezone": "UTC",
   "exported_at": "2026-03-05T12:00:00.071000Z",
   "source_version": "37299de7e8444176",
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
     "name": "part-178fc592bcd44e2ea1f74cb7e9c4c547.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "ab0f2e71ce17db669aa66556a735ef52a61d33482c2c25f632f6a3e686c424ed",
     "md5": "ec8s95feAPUnIFj45+DoTw=="
    }
   ]
  }
bucket:out/books/2026-03-03/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-03",
   "timezone": "UTC",
   "exported_at": "2026-03-05T12:00:00.072000Z",
   "source_version": "37299de7e8444176",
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
     "name": "part-6a76dc88bd8646e38bd8bad76b0335df.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "fe70131893ab7a7eb89ced0bbe11e303a719e5993ef381960439fb23d2a3b9ee",
     "md5": "3mu8cBF1/QEg1peEvXOwsA=="
    }
   ]
  }
bucket:out/books/2026-03-04/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-04",
   "timezone": "UTC",
   "exported_at": "2026-03-05T12:00:00.073000Z",
   "source_version": "37299de7e8444176",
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
     "name": "part-4d4c24032cd74f7c86887f3c05743c16.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "6112877cf2b346ce73fa66092f3cfa9d00e67f13a46a1b88a962984e638ebe20",
     "md5": "N31vLDKpLsEJZ1T65Apemg=="
    }
   ]
  }
bucket:out/books/2026-03-05/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-05",
   "timezone": "UTC",
   "exported_at": "2026-03-07T12:00:00.066000Z",
   "source_version": "37299de7e8444176",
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
     "name": "part-827323dbab494869b2642c811c044f3b.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "0f306ca0de174987e48aa3a9f7945e8d89314020429b83a0cf452048927d5cc2",
     "md5": "Iqn5AWuth/Hk0D9Jfxxoaw=="
    }
   ]
  }
bucket:owners/all.csv: |
  code,name
  a,Ann
  b,Bea
bucket:products/all.csv: |
  code,name
  a,Ant
  b,Bea
bucket:views/dt=2026-03-01/a.csv: |
  id,ts
  103,2026-03-01T03:00:00Z
  120,2026-03-01T20:00:00Z
bucket:views/dt=2026-03-02/a.csv: |
  id,ts
  203,2026-03-02T03:00:00Z
  220,2026-03-02T20:00:00Z
bucket:views/dt=2026-03-03/a.csv: |
  id,ts
  303,2026-03-03T03:00:00Z
  320,2026-03-03T20:00:00Z
bucket:views/dt=2026-03-04/a.csv: |
  id,ts
  403,2026-03-04T03:00:00Z
  420,2026-03-04T20:00:00Z
bucket:views/dt=2026-03-05/a.csv: |
  id,ts
  503,2026-03-05T03:00:00Z
  520,2026-03-05T20:00:00Z
datasources/books.yaml: |
  name: Books
  reads:
  - mart.books
  - mart.total
exports/books.yaml: |
  table: mart.books
  columns:
  - day
  - amount
  to: landing/out/books/{date}/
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
    max_rejected_rows: 5
  partition:
    column: day
    start: '2026-03-01'
    end: '2026-03-05'
lake/owners.schema.json: |
  [
  {"name": "code", "type": "STRING", "mode": "REQUIRED"},
  {"name": "name", "type": "STRING", "mode": "NULLABLE"}
  ]
lake/owners.yaml: |
  load:
    from: landing/owners/*.csv
lake/products.schema.json: |
  [
  {"name": "code", "type": "STRING", "mode": "REQUIRED"},
  {"name": "name", "type": "STRING", "mode": "NULLABLE"}
  ]
lake/products.yaml: |
  load:
    from: landing/products/*.csv
lake/rates.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
lake/rates.yaml: |
  load:
    from: landing/rates/dt={date}/*
  partition:
    column: day
    start: '2026-03-01'
    end: '2026-03-05'
  extract:
    python:
      file: rates.py
lake/views.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "ts", "type": "TIMESTAMP", "mode": "REQUIRED"}
  ]
lake/views.yaml: |
  load:
    from: landing/views/dt={date}/*
  partition:
    column: day
    start: '2026-03-01'
    end: '2026-03-05'
mart/books.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
mart/books.sql: |
  SELECT day, SUM(amount) AS amount FROM warehouse.sales
  WHERE day BETWEEN @start_date AND @end_date GROUP BY day
mart/books.yaml: |
  partition:
    column: day
  frozen_through: '2026-03-03'
mart/largest.py: |
  import pandas


  def build(inputs, day):
      return pandas.DataFrame({"day": [day], "amount": [inputs["lake.orders"]["amount"].max()]})
mart/largest.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
mart/largest.yaml: |
  partition:
    column: day
  inputs:
  - lake.orders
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
mart/total.schema.json: |
  [
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
mart/total.sql: SELECT SUM(amount) AS amount FROM warehouse.sales
mart/total.yaml: |
  {}
mart/two_days.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
mart/two_days.sql: |
  SELECT @partition_date AS day, SUM(amount) AS amount FROM lake.orders
  WHERE day BETWEEN DATE_SUB(@partition_date, INTERVAL 1 DAY) AND @partition_date
mart/two_days.yaml: |
  partition:
    column: day
  lookback: 1d
rates.py: |
  def extract(day):
      return [{"amount": day.day * 7}]
tabflow.yaml: |
  name: sandbox
  timezone: UTC
  environments:
    local:
      storage:
        landing: gs://<bucket>
      bigquery:
        project: acme-data
        endpoint: <endpoint>
        datasets:
          lake: lake_released
          warehouse: warehouse_released
          mart: mart_released
          tabflow: tabflow_released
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
warehouse/owned.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "name", "type": "STRING", "mode": "NULLABLE"},
  {"name": "amount", "type": "INT64", "mode": "NULLABLE"}
  ]
warehouse/owned.sql: |
  SELECT o.day, o.id, d.name, o.amount FROM lake.orders AS o LEFT JOIN lake.owners AS d USING (code)
  WHERE o.day BETWEEN @start_date AND @end_date
warehouse/owned.yaml: |
  partition:
    column: day
  settle: 3d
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
  checks:
    unique:
    - id
warehouse/views.schema.json: |
  [
  {"name": "day", "type": "DATE", "mode": "REQUIRED"},
  {"name": "id", "type": "INT64", "mode": "REQUIRED"},
  {"name": "ts", "type": "TIMESTAMP", "mode": "REQUIRED"}
  ]
warehouse/views.sql: |
  SELECT DATE(ts, 'Asia/Tokyo') AS day, id, ts FROM lake.views
  WHERE ts >= @start_time AND ts < @end_time
warehouse/views.yaml: |
  partition:
    column: day
    timezone: Asia/Tokyo
