.tabflow/.gitignore: |
  *
.tabflow/cache/queries.json: '{"stamp": "2a209d19d7663db5382e29f648ff7639", "entries": {"8750ec4c4a3c6ea31c770f262439d568": {"tables": [["lake.clicks", 1, null]], "fingerprint": "240d03e3bbd7bc07cc83280b39d3ac3f", "function_files": [], "problems": []}, "c0876914cadb40802ef75e785115483e": {"tables": [["lake.orders", 1, null], ["lake.owners", 1, null]], "fingerprint": "6a53e6cf707eefaddd8d417453f1fe73", "function_files": [], "problems": []}, "6b3da6a632617d29514fc6e836e4ba07": {"tables": [["lake.orders", 1, null], ["lake.products", 1, null]], "fingerprint": "14239c70e7e24066a6ade2a3af11f011", "function_files": [], "problems": []}, "0bd4e39eea83dea59b975aa4716733a9": {"tables": [["lake.views", 1, null]], "fingerprint": "5e2c8e120aca6b2fc69a7d589e4251e0", "function_files": [], "problems": []}, "bb3e6d69af1135f871eb8b6b4136c773": {"tables": [["warehouse.sales", 1, null]], "fingerprint": "bf1bb3ec39fc16189ddbf9154cf94552", "function_files": [], "problems": []}, "209897cc5e4dc2e8cfa193c1ae5ef36d": {"tables": [["lake.orders", 1, null]], "fingerprint": "d012a86ad7ace56aa666988f618412dc", "function_files": [], "problems": []}, "f613c5aec08b9a5f1fe373b7984cf737": {"tables": [["warehouse.sales", 1, null]], "fingerprint": "1befd4627ba79e8f013908319f5915b6", "function_files": [], "problems": []}, "dd746756d0a6f6ca76930c63b111eb3e": {"tables": [["lake.orders", 1, null]], "fingerprint": "ae4f06149a905d43d5515fbb0afb1921", "function_files": [], "problems": []}, "d9a00a47fee12a0d7c107995c00bcb84": {"problems": [], "warnings": [{"file": "warehouse/clicks.sql", "line": 1, "message": "Each run scans all of lake.clicks, which BigQuery bills for. Filter on its partition column, as in: day BETWEEN DATE(@start_time) AND DATE(TIMESTAMP_SUB(@end_time, INTERVAL 1 MICROSECOND))."}], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [["lake.clicks", "ts", true]], "id": [["lake.clicks", "id", true]], "ts": [["lake.clicks", "ts", true]]}, "reads": [["lake.clicks", "id"], ["lake.clicks", "ts"]]}}, "5aa9252740def493b56d78bd499bb3bb": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [["lake.orders", "day", true]], "id": [["lake.orders", "id", true]], "name": [["lake.owners", "name", true]], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "code"], ["lake.orders", "day"], ["lake.orders", "id"], ["lake.owners", "code"], ["lake.owners", "name"]]}}, "12962d4b00ec9802fda15d492d3e7e3f": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [["lake.orders", "day", true]], "id": [["lake.orders", "id", true]], "name": [["lake.products", "name", true]], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "code"], ["lake.orders", "day"], ["lake.orders", "id"], ["lake.products", "code"], ["lake.products", "name"]]}}, "07c6fc453f89d615a7ecdd61514d3f4b": {"problems": [], "warnings": [{"file": "warehouse/views.sql", "line": 1, "message": "Each run scans all of lake.views, which BigQuery bills for. Filter on its partition column, as in: day BETWEEN DATE(@start_time) AND DATE(TIMESTAMP_SUB(@end_time, INTERVAL 1 MICROSECOND))."}], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [["lake.views", "ts", true]], "id": [["lake.views", "id", true]], "ts": [["lake.views", "ts", true]]}, "reads": [["lake.views", "id"], ["lake.views", "ts"]]}}, "75031f6d63fddc03aa9b88eb6a9ae78c": {"problems": [], "warnings": [{"file": "mart/three_days.sql", "line": 1, "message": "A day reads lake.orders up to 2 days before those that it declares, so a late change there does not rebuild it. Add `lookback: 2d` to mart/three_days.yaml, or narrow the filter."}], "local_refusal": null, "per_day_reason": "it uses @partition_date (line 1)", "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "day"]]}}, "c520307f62263cc274307e5b6c33ab08": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": "it uses @partition_date (line 1)", "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "day"]]}}, "fe7a3e8a15e0383517865c2858492451": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["warehouse.sales"], "lineage": {"columns": {"day": [["warehouse.sales", "day", true]], "amount": [["warehouse.sales", "amount", true]]}, "reads": [["warehouse.sales", "amount"], ["warehouse.sales", "day"]]}}, "c850a4139d35eee6b1984d34d04f1033": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"amount": [["warehouse.sales", "amount", true]]}, "reads": [["warehouse.sales", "amount"]]}}}}'
.tabflow/local/warehouse/lake/clicks/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"abd0e01556414e44","definition":"c7f1315b6f88987aa2c6","built_at":"2026-03-05T12:00:00.022000+00:00","complete":true,"rows":3,"files":[["landing/clicks/dt=2026-03-05/a.csv","sha256:3ab388552c83f28da99c408e78c6bc2e","2026-12-29T10:14:04.037746+00:00",null],["landing/clicks/dt=2026-03-05/late.csv","sha256:ecf7260dad37c67c99b5ae369ce0e5e6","2026-12-29T10:14:04.038466+00:00",null]],"inputs":{},"adopted":false,"rejected_rows":0,"restatements":[]}'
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
.tabflow/local/warehouse/lake/orders/2026-03-03.amended.json: '{"format":1,"day":"2026-03-03","version":"54395a42e4184cac","definition":"82beb3fa3045ea011561","built_at":"2026-03-05T12:00:00.024000+00:00","complete":true,"rows":3,"files":[["landing/orders/dt=2026-03-03/a.csv","sha256:711229cf73032bd8c0f1c687c23f5656","2026-12-29T10:14:04.033895+00:00",null],["landing/orders/dt=2026-03-03/b.csv","sha256:8d4b1d46800f2a6e3ed09e53b1ef9595","2026-12-29T10:14:04.034168+00:00",null]],"inputs":{},"adopted":false,"rejected_rows":1,"restatements":[]}'
.tabflow/local/warehouse/lake/orders/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"54395a42e4184cac","definition":"82beb3fa3045ea011561","built_at":"2026-03-05T12:00:00.024000+00:00","complete":true,"rows":2,"files":[["landing/orders/dt=2026-03-05/a.csv","sha256:53f0e6b16e2d25fe7b60eb1072d1448f","2026-12-29T10:14:04.034074+00:00",null]],"inputs":{},"adopted":false,"rejected_rows":0,"restatements":[]}'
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
.tabflow/local/warehouse/lake/owners/table.json: |-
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
.tabflow/local/warehouse/lake/rates/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"34f3606b59a64c7d","definition":"40e08b5d43c9fa2bef69","built_at":"2026-03-05T12:00:00.031000+00:00","complete":true,"rows":1,"files":[["landing/rates/dt=2026-03-05/extract.jsonl.gz","sha256:5fd3239f0c2a180886a67719adb78ed1","2026-12-29T10:14:04.844110+00:00",null]],"inputs":{},"adopted":false,"rejected_rows":0,"restatements":[]}'
.tabflow/local/warehouse/lake/rates/table.json: |-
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
.tabflow/local/warehouse/lake/views/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"dbbabbd8403848ae","definition":"c7f1315b6f88987aa2c6","built_at":"2026-03-05T12:00:00.033000+00:00","complete":true,"rows":2,"files":[["landing/views/dt=2026-03-05/a.csv","sha256:3ab388552c83f28da99c408e78c6bc2e","2026-12-29T10:14:04.035705+00:00",null]],"inputs":{},"adopted":false,"rejected_rows":0,"restatements":[]}'
.tabflow/local/warehouse/lake/views/table.json: |-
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
.tabflow/local/warehouse/mart/books/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"c84adc56379347ff","definition":"b0190e2274e1b0885db5","built_at":"2026-03-05T12:00:00.047000+00:00","complete":true,"rows":1,"files":[],"inputs":{"warehouse.sales":["5d271fafb09c67749c24","2026-03-05","2026-03-05"]},"adopted":false,"rejected_rows":0,"restatements":[]}'
.tabflow/local/warehouse/mart/books/table.json: |-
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
.tabflow/local/warehouse/mart/largest/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"3d21be3e01ad42fc","definition":"f0d23bde8ae6e28b671c","built_at":"2026-03-05T12:00:00.043000+00:00","complete":true,"rows":1,"files":[],"inputs":{"lake.orders":["b8c225500c07c18d6fd0","2026-03-05","2026-03-05"]},"adopted":false,"rejected_rows":0,"restatements":[]}'
.tabflow/local/warehouse/mart/largest/table.json: |-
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
.tabflow/local/warehouse/mart/total/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "amount",
     "type": "INT64",
     "mode": "NULLABLE"
    }
   ],
   "partition_column": null,
   "mixed": false
  }
.tabflow/local/warehouse/mart/two_days/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"2aa084716cde4a17","definition":"f1095e1f5b288c98c840","built_at":"2026-03-05T12:00:00.045000+00:00","complete":true,"rows":1,"files":[],"inputs":{"lake.orders":["fb76cfc5066117f821ef","2026-03-04","2026-03-05"]},"adopted":false,"rejected_rows":0,"restatements":[]}'
.tabflow/local/warehouse/mart/two_days/table.json: |-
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
.tabflow/local/warehouse/rejected/orders/table.json: |-
  {
   "format": 1,
   "schema": [
    {
     "name": "day",
     "type": "DATE",
     "mode": "NULLABLE",
     "description": "NULL for an unpartitioned table"
    },
    {
     "name": "file",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "line",
     "type": "INT64",
     "mode": "NULLABLE"
    },
    {
     "name": "reason",
     "type": "STRING",
     "mode": "NULLABLE"
    },
    {
     "name": "text",
     "type": "STRING",
     "mode": "NULLABLE",
     "description": "The row as it came"
    }
   ],
   "partition_column": "day",
   "mixed": false
  }
.tabflow/local/warehouse/warehouse/clicks/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"ae12e8dbc2c34ed9","definition":"0295349709a5189a7f6a","built_at":"2026-03-05T12:00:00.035000+00:00","complete":true,"rows":2,"files":[],"inputs":{"lake.clicks":["1869459697ea3bd81ad8","2026-03-04","2026-03-05"]},"adopted":false,"rejected_rows":0,"restatements":[]}'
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
.tabflow/local/warehouse/warehouse/owned/table.json: |-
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
.tabflow/local/warehouse/warehouse/sales/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"9fdcb3c2d0f64450","definition":"4157d99e4b7f197c171e","built_at":"2026-03-05T12:00:00.039000+00:00","complete":true,"rows":2,"files":[],"inputs":{"lake.orders":["b8c225500c07c18d6fd0","2026-03-05","2026-03-05"],"lake.products":["73e9e6921a861d7d04f4"]},"adopted":false,"rejected_rows":0,"restatements":[]}'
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
.tabflow/local/warehouse/warehouse/views/2026-03-05.amended.json: '{"format":1,"day":"2026-03-05","version":"326b12918c7242e7","definition":"62078e3ea0f40cab858a","built_at":"2026-03-05T12:00:00.041000+00:00","complete":true,"rows":2,"files":[],"inputs":{"lake.views":["7e5dd6e55efc1ea462bc","2026-03-04","2026-03-05"]},"adopted":false,"rejected_rows":0,"restatements":[]}'
.tabflow/local/warehouse/warehouse/views/table.json: |-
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
landing/_extracted/lake.rates/2026-03-01.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.020000+00:00", "final": true, "file_digest": "sha256:187afb069fb4ded0d2fc95d673810458", "content": "rows:45f0fe7d9f398de0793d0a061783a766", "rows": 1, "sources": []}'
landing/_extracted/lake.rates/2026-03-02.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.019000+00:00", "final": true, "file_digest": "sha256:193cf3e7de825b20fb54513a297882a1", "content": "rows:ad12bdeb2a82d1b4eb524d1c9fedbda3", "rows": 1, "sources": []}'
landing/_extracted/lake.rates/2026-03-03.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.018000+00:00", "final": true, "file_digest": "sha256:4dc3edeeaee2be7ca6c53bbf3a72e71f", "content": "rows:7cc74b3f182a0e4f67a90c92dd36fcf5", "rows": 1, "sources": []}'
landing/_extracted/lake.rates/2026-03-04.receipt: '{"format": 1, "fetched_at": "2026-03-05T12:00:00.017000+00:00", "final": true, "file_digest": "sha256:5bbb09bb7102f27031b7eaf5407aa22b", "content": "rows:86aafa0f97c736a371005d4c87a4d873", "rows": 1, "sources": []}'
landing/_extracted/lake.rates/2026-03-05.receipt: '{"format": 1, "fetched_at": "2026-03-07T12:00:00.026000+00:00", "final": true, "file_digest": "sha256:5fd3239f0c2a180886a67719adb78ed1", "content": "rows:4e70bc7520366bf7ee165bf5857a2f3e", "rows": 1, "sources": []}'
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
landing/orders/dt=2026-03-01/late.csv: |
  id,code,amount
  13,a,1000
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
landing/orders/dt=2026-03-03/b.csv: |
  id,code,amount
  33,a,300
  34,a,many
landing/orders/dt=2026-03-05/a.csv: |
  id,code,amount
  51,a,5
  52,b,50
landing/out/books/2026-03-01/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-01",
   "timezone": "UTC",
   "exported_at": "2026-03-08T12:00:00.020000Z",
   "source_version": "c8714041dc8e44f4",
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
     "name": "part-29266b1194004fed94f89078e315b43d.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "fb395e65de9fc4bfabcb41547b8ea7234cb20621b27cabdec524b3fc4482d2db",
     "md5": "r8jDaepCZ5w4noKu5b1jaw=="
    }
   ]
  }
landing/out/books/2026-03-02/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-02",
   "timezone": "UTC",
   "exported_at": "2026-03-05T12:00:00.053000Z",
   "source_version": "c84adc56379347ff",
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
     "name": "part-88d326cc98fa472b995586c3f982f00b.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "ab0f2e71ce17db669aa66556a735ef52a61d33482c2c25f632f6a3e686c424ed",
     "md5": "ec8s95feAPUnIFj45+DoTw=="
    }
   ]
  }
landing/out/books/2026-03-03/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-03",
   "timezone": "UTC",
   "exported_at": "2026-03-05T12:00:00.054000Z",
   "source_version": "c84adc56379347ff",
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
     "name": "part-8551b86581b547eeb20785271b923dc4.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "fe70131893ab7a7eb89ced0bbe11e303a719e5993ef381960439fb23d2a3b9ee",
     "md5": "3mu8cBF1/QEg1peEvXOwsA=="
    }
   ]
  }
landing/out/books/2026-03-04/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-04",
   "timezone": "UTC",
   "exported_at": "2026-03-05T12:00:00.055000Z",
   "source_version": "c84adc56379347ff",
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
     "name": "part-006000bede2c411c8867af97f4042aa7.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "6112877cf2b346ce73fa66092f3cfa9d00e67f13a46a1b88a962984e638ebe20",
     "md5": "N31vLDKpLsEJZ1T65Apemg=="
    }
   ]
  }
landing/out/books/2026-03-05/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.books",
   "day": "2026-03-05",
   "timezone": "UTC",
   "exported_at": "2026-03-07T12:00:00.045000Z",
   "source_version": "c84adc56379347ff",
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
     "name": "part-a414f568d3e84cfc9dc0d2960384056d.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "0f306ca0de174987e48aa3a9f7945e8d89314020429b83a0cf452048927d5cc2",
     "md5": "Iqn5AWuth/Hk0D9Jfxxoaw=="
    }
   ]
  }
landing/owners/all.csv: |
  code,name
  a,Ann
  b,Bea
landing/products/all.csv: |
  code,name
  a,Ant
  b,Bea
landing/views/dt=2026-03-01/a.csv: |
  id,ts
  103,2026-03-01T03:00:00Z
  120,2026-03-01T20:00:00Z
landing/views/dt=2026-03-02/a.csv: |
  id,ts
  203,2026-03-02T03:00:00Z
  220,2026-03-02T20:00:00Z
landing/views/dt=2026-03-03/a.csv: |
  id,ts
  303,2026-03-03T03:00:00Z
  320,2026-03-03T20:00:00Z
landing/views/dt=2026-03-04/a.csv: |
  id,ts
  403,2026-03-04T03:00:00Z
  420,2026-03-04T20:00:00Z
landing/views/dt=2026-03-05/a.csv: |
  id,ts
  503,2026-03-05T03:00:00Z
  520,2026-03-05T20:00:00Z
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
