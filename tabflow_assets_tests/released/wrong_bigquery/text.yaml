.tabflow/.gitignore: |
  *
.tabflow/cache/queries.json: '{"stamp": "2a209d19d7663db5382e29f648ff7639", "entries": {"8750ec4c4a3c6ea31c770f262439d568": {"tables": [["lake.clicks", 1, null]], "fingerprint": "240d03e3bbd7bc07cc83280b39d3ac3f", "function_files": [], "problems": []}, "6b3da6a632617d29514fc6e836e4ba07": {"tables": [["lake.orders", 1, null], ["lake.products", 1, null]], "fingerprint": "14239c70e7e24066a6ade2a3af11f011", "function_files": [], "problems": []}, "209897cc5e4dc2e8cfa193c1ae5ef36d": {"tables": [["lake.orders", 1, null]], "fingerprint": "d012a86ad7ace56aa666988f618412dc", "function_files": [], "problems": []}, "d9a00a47fee12a0d7c107995c00bcb84": {"problems": [], "warnings": [{"file": "warehouse/clicks.sql", "line": 1, "message": "Each run scans all of lake.clicks, which BigQuery bills for. Filter on its partition column, as in: day BETWEEN DATE(@start_time) AND DATE(TIMESTAMP_SUB(@end_time, INTERVAL 1 MICROSECOND))."}], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [["lake.clicks", "ts", true]], "id": [["lake.clicks", "id", true]], "ts": [["lake.clicks", "ts", true]]}, "reads": [["lake.clicks", "id"], ["lake.clicks", "ts"]]}}, "12962d4b00ec9802fda15d492d3e7e3f": {"problems": [], "warnings": [], "local_refusal": null, "per_day_reason": null, "guarded_text": null, "narrow_inputs": ["lake.orders"], "lineage": {"columns": {"day": [["lake.orders", "day", true]], "id": [["lake.orders", "id", true]], "name": [["lake.products", "name", true]], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "code"], ["lake.orders", "day"], ["lake.orders", "id"], ["lake.products", "code"], ["lake.products", "name"]]}}, "75031f6d63fddc03aa9b88eb6a9ae78c": {"problems": [], "warnings": [{"file": "mart/three_days.sql", "line": 1, "message": "A day reads lake.orders up to 2 days before those that it declares, so a late change there does not rebuild it. Add `lookback: 2d` to mart/three_days.yaml, or narrow the filter."}], "local_refusal": null, "per_day_reason": "it uses @partition_date (line 1)", "guarded_text": null, "narrow_inputs": [], "lineage": {"columns": {"day": [], "amount": [["lake.orders", "amount", true]]}, "reads": [["lake.orders", "amount"], ["lake.orders", "day"]]}}}}'
.tabflow/local/state.db.dump: |
  BEGIN TRANSACTION;
  CREATE TABLE bigquery_cache (name TEXT PRIMARY KEY, stamp TEXT, content TEXT);
  INSERT INTO "bigquery_cache" VALUES('records acme-data.tabflow_released.records-lake-clicks','b56c97ebede741378b93c0d3a8de6fcb','{"head": "{\"format\": 1, \"day\": \"head\", \"place\": [\"acme-data\", \"lake_released\", \"clicks\"], \"day_column\": \"day\"}", "2026-03-01": "{\"format\":1,\"day\":\"2026-03-01\",\"version\":\"16c1de6b7675491a\",\"definition\":\"c7f1315b6f88987aa2c6\",\"built_at\":\"2026-03-06T12:00:00.009000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/clicks/dt=2026-03-01/a.csv\",\"crc32c:56:uLxh+A==\",\"2026-12-29T10:16:21.374896+00:00\",\"43I4pLas9cVuuhnocG8/ow==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-02": "{\"format\":1,\"day\":\"2026-03-02\",\"version\":\"16c1de6b7675491a\",\"definition\":\"c7f1315b6f88987aa2c6\",\"built_at\":\"2026-03-06T12:00:00.009000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/clicks/dt=2026-03-02/a.csv\",\"crc32c:56:utnJMg==\",\"2026-12-29T10:16:21.395103+00:00\",\"xyfnAD1RhdFVq7wRxFBeIA==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-03": "{\"format\":1,\"day\":\"2026-03-03\",\"version\":\"16c1de6b7675491a\",\"definition\":\"c7f1315b6f88987aa2c6\",\"built_at\":\"2026-03-06T12:00:00.009000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/clicks/dt=2026-03-03/a.csv\",\"crc32c:56:uwVRdA==\",\"2026-12-29T10:16:21.406898+00:00\",\"Auqtz8X0Y4tpo3RPDyKfFA==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-04": "{\"format\":1,\"day\":\"2026-03-04\",\"version\":\"16c1de6b7675491a\",\"definition\":\"c7f1315b6f88987aa2c6\",\"built_at\":\"2026-03-06T12:00:00.009000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/clicks/dt=2026-03-04/a.csv\",\"crc32c:56:vhKYpg==\",\"2026-12-29T10:16:21.422087+00:00\",\"cNtHvq+iWN4+Lp1q/8iuww==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-05": "{\"format\":1,\"day\":\"2026-03-05\",\"version\":\"b92fc0ca49b744c8\",\"definition\":\"c7f1315b6f88987aa2c6\",\"built_at\":\"2026-03-06T12:00:00.040000+00:00\",\"complete\":true,\"rows\":3,\"files\":[[\"landing/clicks/dt=2026-03-05/a.csv\",\"crc32c:56:v84A4A==\",\"2026-12-29T10:16:21.434124+00:00\",\"n+AArsYo+4mzTTJ8RzVHjQ==\"],[\"landing/clicks/dt=2026-03-05/late.csv\",\"crc32c:31:7sdCnQ==\",\"2026-12-29T10:16:51.806240+00:00\",\"O8+UAn9VFbbLtdAtv3EhHw==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}"}');
  INSERT INTO "bigquery_cache" VALUES('records acme-data.tabflow_released.records-lake-orders','d65b03c76097409384b0d09a4fc8fb25','{"head": "{\"format\": 1, \"day\": \"head\", \"place\": [\"acme-data\", \"lake_released\", \"orders\"], \"day_column\": \"day\"}", "2026-03-01": "{\"format\":1,\"day\":\"2026-03-01\",\"version\":\"15b5a870281a4520\",\"definition\":\"82beb3fa3045ea011561\",\"built_at\":\"2026-03-06T12:00:00.012000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/orders/dt=2026-03-01/a.csv\",\"crc32c:30:7Vlh0w==\",\"2026-12-29T10:16:21.308422+00:00\",\"VUSM7nUagh2kFydulsOxew==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-02": "{\"format\":1,\"day\":\"2026-03-02\",\"version\":\"eabbc638390f43b1\",\"definition\":\"82beb3fa3045ea011561\",\"built_at\":\"2026-03-06T12:00:00.043000+00:00\",\"complete\":true,\"rows\":3,\"files\":[[\"landing/orders/dt=2026-03-02/a.csv\",\"crc32c:30:LLbb1A==\",\"2026-12-29T10:16:21.316657+00:00\",\"X1UC4AnD+236tZ2LRWePEQ==\"],[\"landing/orders/dt=2026-03-02/late.csv\",\"crc32c:25:yQ7jbg==\",\"2026-12-29T10:16:51.790783+00:00\",\"i0ojxwE8XboLUupsiYubQA==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-03": "{\"format\":1,\"day\":\"2026-03-03\",\"version\":\"15b5a870281a4520\",\"definition\":\"82beb3fa3045ea011561\",\"built_at\":\"2026-03-06T12:00:00.012000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/orders/dt=2026-03-03/a.csv\",\"crc32c:30:bBOyKQ==\",\"2026-12-29T10:16:21.326028+00:00\",\"gDeUtnMI5qQP7/dAdFVpdA==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-04": "{\"format\":1,\"day\":\"2026-03-04\",\"version\":\"15b5a870281a4520\",\"definition\":\"82beb3fa3045ea011561\",\"built_at\":\"2026-03-06T12:00:00.012000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/orders/dt=2026-03-04/a.csv\",\"crc32c:30:qoXZKw==\",\"2026-12-29T10:16:21.346793+00:00\",\"3WCe7L5p4A35epA9i5kIjw==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-05": "{\"format\":1,\"day\":\"2026-03-05\",\"version\":\"15b5a870281a4520\",\"definition\":\"82beb3fa3045ea011561\",\"built_at\":\"2026-03-06T12:00:00.012000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/orders/dt=2026-03-05/a.csv\",\"crc32c:30:6iCw1g==\",\"2026-12-29T10:16:21.362767+00:00\",\"6f5OCg5/7C4nPoKCFGFvVQ==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}"}');
  INSERT INTO "bigquery_cache" VALUES('records acme-data.tabflow_released.records-lake-products','6efc1ae9f5f6462cb380a781560fa8a7','{"head": "{\"format\": 1, \"day\": \"head\", \"place\": [\"acme-data\", \"lake_released\", \"products\"], \"day_column\": null}", "all": "{\"format\":1,\"day\":\"all\",\"version\":\"9017019fdf8f4d89\",\"definition\":\"9dd65ef2225298ed4328\",\"built_at\":\"2026-03-07T12:00:00.009000+00:00\",\"complete\":true,\"rows\":2,\"files\":[[\"landing/products/all.csv\",\"crc32c:22:2zuYvQ==\",\"2026-12-29T10:17:13.361427+00:00\",\"N1xN9qBW8svT32+Zs2AzSA==\"]],\"inputs\":{},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[],\"earlier_builds\":[\"2026-03-06T12:00:00.015000+00:00\"]}"}');
  INSERT INTO "bigquery_cache" VALUES('records acme-data.tabflow_released.records-warehouse-clicks','4a4df30b7dc34517bebb9e91790e4f9c','{"head": "{\"format\": 1, \"day\": \"head\", \"place\": [\"acme-data\", \"warehouse_released\", \"clicks\"], \"day_column\": \"day\"}", "2026-03-02": "{\"format\":1,\"day\":\"2026-03-02\",\"version\":\"3a62d70e78b54140\",\"definition\":\"0295349709a5189a7f6a\",\"built_at\":\"2026-03-06T12:00:00.018000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.clicks\":[\"3e04e9206ca38ad117d8\",\"2026-03-01\",\"2026-03-02\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-03": "{\"format\":1,\"day\":\"2026-03-03\",\"version\":\"3a62d70e78b54140\",\"definition\":\"0295349709a5189a7f6a\",\"built_at\":\"2026-03-06T12:00:00.018000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.clicks\":[\"8891b0276552a33aba6f\",\"2026-03-02\",\"2026-03-03\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-04": "{\"format\":1,\"day\":\"2026-03-04\",\"version\":\"3a62d70e78b54140\",\"definition\":\"0295349709a5189a7f6a\",\"built_at\":\"2026-03-06T12:00:00.018000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.clicks\":[\"6f1f8711b668db5dc4c0\",\"2026-03-03\",\"2026-03-04\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-05": "{\"format\":1,\"day\":\"2026-03-05\",\"version\":\"3e1c2f7a1647478d\",\"definition\":\"0295349709a5189a7f6a\",\"built_at\":\"2026-03-06T12:00:00.046000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.clicks\":[\"8dc66faf98f9f09ac0e0\",\"2026-03-04\",\"2026-03-05\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}"}');
  INSERT INTO "bigquery_cache" VALUES('records acme-data.tabflow_released.records-warehouse-sales','27dffc0420244fea820156ed81517175','{"head": "{\"format\": 1, \"day\": \"head\", \"place\": [\"acme-data\", \"warehouse_released\", \"sales\"], \"day_column\": \"day\"}", "2026-03-01": "{\"format\":1,\"day\":\"2026-03-01\",\"version\":\"15ac287417d64be3\",\"definition\":\"4157d99e4b7f197c171e\",\"built_at\":\"2026-03-06T12:00:00.021000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.orders\":[\"0f36e2270e925310070c\",\"2026-03-01\",\"2026-03-01\"],\"lake.products\":[\"6ecb68fe1438984b87fc\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-02": "{\"format\":1,\"day\":\"2026-03-02\",\"version\":\"9689b489171f47a9\",\"definition\":\"4157d99e4b7f197c171e\",\"built_at\":\"2026-03-06T12:00:00.049000+00:00\",\"complete\":true,\"rows\":3,\"files\":[],\"inputs\":{\"lake.orders\":[\"2ed45f928affabf0cfb6\",\"2026-03-02\",\"2026-03-02\"],\"lake.products\":[\"6ecb68fe1438984b87fc\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-03": "{\"format\":1,\"day\":\"2026-03-03\",\"version\":\"15ac287417d64be3\",\"definition\":\"4157d99e4b7f197c171e\",\"built_at\":\"2026-03-06T12:00:00.021000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.orders\":[\"fb55c76537885c4491da\",\"2026-03-03\",\"2026-03-03\"],\"lake.products\":[\"6ecb68fe1438984b87fc\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-04": "{\"format\":1,\"day\":\"2026-03-04\",\"version\":\"f871b3a489114b07\",\"definition\":\"4157d99e4b7f197c171e\",\"built_at\":\"2026-03-07T12:00:00.012000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.orders\":[\"a3d66ad84838390aad27\",\"2026-03-04\",\"2026-03-04\"],\"lake.products\":[\"f7a7a74aae2ce86f7b0f\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-05": "{\"format\":1,\"day\":\"2026-03-05\",\"version\":\"f871b3a489114b07\",\"definition\":\"4157d99e4b7f197c171e\",\"built_at\":\"2026-03-07T12:00:00.012000+00:00\",\"complete\":true,\"rows\":2,\"files\":[],\"inputs\":{\"lake.orders\":[\"a54229cc6926300189aa\",\"2026-03-05\",\"2026-03-05\"],\"lake.products\":[\"f7a7a74aae2ce86f7b0f\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}"}');
  INSERT INTO "bigquery_cache" VALUES('records acme-data.tabflow_released.records-mart-three_days','b47208fdb3e844e3a1aab25849852e8f','{"head": "{\"format\": 1, \"day\": \"head\", \"place\": [\"acme-data\", \"mart_released\", \"three_days\"], \"day_column\": \"day\"}", "2026-03-01": "{\"format\":1,\"day\":\"2026-03-01\",\"version\":\"a57d205184ce4e64\",\"definition\":\"0b29055995d85805f7b0\",\"built_at\":\"2026-03-06T12:00:00.024000+00:00\",\"complete\":true,\"rows\":1,\"files\":[],\"inputs\":{\"lake.orders\":[\"0f36e2270e925310070c\",\"2026-03-01\",\"2026-03-01\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-02": "{\"format\":1,\"day\":\"2026-03-02\",\"version\":\"384c4dd36ee34406\",\"definition\":\"0b29055995d85805f7b0\",\"built_at\":\"2026-03-06T12:00:00.052000+00:00\",\"complete\":true,\"rows\":1,\"files\":[],\"inputs\":{\"lake.orders\":[\"2ed45f928affabf0cfb6\",\"2026-03-02\",\"2026-03-02\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-03": "{\"format\":1,\"day\":\"2026-03-03\",\"version\":\"a57d205184ce4e64\",\"definition\":\"0b29055995d85805f7b0\",\"built_at\":\"2026-03-06T12:00:00.024000+00:00\",\"complete\":true,\"rows\":1,\"files\":[],\"inputs\":{\"lake.orders\":[\"fb55c76537885c4491da\",\"2026-03-03\",\"2026-03-03\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-04": "{\"format\":1,\"day\":\"2026-03-04\",\"version\":\"a57d205184ce4e64\",\"definition\":\"0b29055995d85805f7b0\",\"built_at\":\"2026-03-06T12:00:00.024000+00:00\",\"complete\":true,\"rows\":1,\"files\":[],\"inputs\":{\"lake.orders\":[\"a3d66ad84838390aad27\",\"2026-03-04\",\"2026-03-04\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}", "2026-03-05": "{\"format\":1,\"day\":\"2026-03-05\",\"version\":\"a57d205184ce4e64\",\"definition\":\"0b29055995d85805f7b0\",\"built_at\":\"2026-03-06T12:00:00.024000+00:00\",\"complete\":true,\"rows\":1,\"files\":[],\"inputs\":{\"lake.orders\":[\"a54229cc6926300189aa\",\"2026-03-05\",\"2026-03-05\"]},\"adopted\":false,\"rejected_rows\":0,\"restatements\":[]}"}');
  CREATE TABLE failures (name TEXT, day TEXT, attempt TEXT, message TEXT, failed_at TEXT, outage BIGINT, times BIGINT, run_id TEXT, PRIMARY KEY (name, day));
  CREATE TABLE manifests (path TEXT PRIMARY KEY, stamp TEXT, content TEXT);
  INSERT INTO "manifests" VALUES('landing/out/three_days/2026-03-01/_manifest.json','1798539411570952 crc32c:652:SBXRSg==','{
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-01",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.027000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-8f6c53bbac6e40cab824b8c4168c2414.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "48b271eab7bedeabeea712e4e6fa5b402edb653b23adb05de35705419f9a8924",
     "md5": "HbyFtg0X3qn/hhfJnyWaTQ=="
    }
   ]
  }
  ');
  INSERT INTO "manifests" VALUES('landing/out/three_days/2026-03-02/_manifest.json','1798539433267592 crc32c:652:39/bcw==','{
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-02",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.055000Z",
   "source_version": "384c4dd36ee34406",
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
     "name": "part-3167e6256cb84dfca2fcf2e28429e735.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "227544b53b515ddc0039827a4a10fbbda6cb06dc2f746300ac2a4013f15d8a40",
     "md5": "wZHV58p1AH+8gQ0u7aHBgw=="
    }
   ]
  }
  ');
  INSERT INTO "manifests" VALUES('landing/out/three_days/2026-03-03/_manifest.json','1798539411663103 crc32c:652:yk+I9Q==','{
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-03",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.029000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-52fd4c1cc64e4e9cb279d6052d2e4723.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "09b69b89d41aa996dffe90a1ca3b573479e30beb9c1009bead08a838d4387eb3",
     "md5": "eICjm83iudayqpP0GGIwLg=="
    }
   ]
  }
  ');
  INSERT INTO "manifests" VALUES('landing/out/three_days/2026-03-04/_manifest.json','1798539411698689 crc32c:652:3MalVg==','{
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-04",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.030000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-817ef886b5484bd78fd1a5b09c19b544.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "0037c929bd7a2ca2ceac21cfde076610fb85484a034b0188b3efd7b03d610457",
     "md5": "Inj+ai2qec3LKpEKoGGNjg=="
    }
   ]
  }
  ');
  INSERT INTO "manifests" VALUES('landing/out/three_days/2026-03-05/_manifest.json','1798539411736815 crc32c:652:1ARuqg==','{
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-05",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.031000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-9a136cfc270f4bebaa3bae2ded5bfcfc.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "eeaca36a490ddfec2762e6923b96211edb7fb80d73af38b9e9ae91d9132e4c31",
     "md5": "tOTa68jJhDdRb+ukEIcA0Q=="
    }
   ]
  }
  ');
  CREATE TABLE outbox (number BIGINT PRIMARY KEY, text TEXT, queued_at DOUBLE PRECISION, tries BIGINT, tried_at DOUBLE PRECISION, not_before DOUBLE PRECISION, error TEXT);
  CREATE TABLE profiles (name TEXT, day TEXT, stamp TEXT, profile TEXT, PRIMARY KEY (name, day));
  CREATE TABLE profiles_since (id BIGINT PRIMARY KEY, since TEXT);
  INSERT INTO "profiles_since" VALUES(1,'2026-03-06T12:00:00.002000+00:00');
  CREATE TABLE refresh_slots (
      content_id TEXT PRIMARY KEY, name TEXT NOT NULL, seat BIGINT, job_id TEXT,
      tables_version TEXT, sent_at DOUBLE PRECISION, held_until DOUBLE PRECISION NOT NULL,
      crowd BIGINT NOT NULL, probe BIGINT NOT NULL, running BIGINT NOT NULL
  );
  CREATE TABLE state_format (version BIGINT PRIMARY KEY);
  INSERT INTO "state_format" VALUES(1);
  CREATE TABLE store_identity (id BIGINT PRIMARY KEY, token TEXT);
  INSERT INTO "store_identity" VALUES(1,'b1b481b6307e4c2ebefc5999662182dc');
  CREATE TABLE timed_builds (name TEXT PRIMARY KEY, began TEXT);
  COMMIT;
  PRAGMA journal_mode=WAL;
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
bucket:orders/dt=2026-03-04/a.csv: |
  id,code,amount
  41,a,4
  42,b,40
bucket:orders/dt=2026-03-05/a.csv: |
  id,code,amount
  51,a,5
  52,b,50
bucket:out/three_days/2026-03-01/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-01",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.027000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-8f6c53bbac6e40cab824b8c4168c2414.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "48b271eab7bedeabeea712e4e6fa5b402edb653b23adb05de35705419f9a8924",
     "md5": "HbyFtg0X3qn/hhfJnyWaTQ=="
    }
   ]
  }
bucket:out/three_days/2026-03-02/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-02",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.055000Z",
   "source_version": "384c4dd36ee34406",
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
     "name": "part-3167e6256cb84dfca2fcf2e28429e735.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "227544b53b515ddc0039827a4a10fbbda6cb06dc2f746300ac2a4013f15d8a40",
     "md5": "wZHV58p1AH+8gQ0u7aHBgw=="
    }
   ]
  }
bucket:out/three_days/2026-03-03/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-03",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.029000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-52fd4c1cc64e4e9cb279d6052d2e4723.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "09b69b89d41aa996dffe90a1ca3b573479e30beb9c1009bead08a838d4387eb3",
     "md5": "eICjm83iudayqpP0GGIwLg=="
    }
   ]
  }
bucket:out/three_days/2026-03-04/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-04",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.030000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-817ef886b5484bd78fd1a5b09c19b544.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "0037c929bd7a2ca2ceac21cfde076610fb85484a034b0188b3efd7b03d610457",
     "md5": "Inj+ai2qec3LKpEKoGGNjg=="
    }
   ]
  }
bucket:out/three_days/2026-03-05/_manifest.json: |
  {
   "format": 1,
   "project": "sandbox",
   "environment": "local",
   "export": "export.three_days",
   "day": "2026-03-05",
   "timezone": "UTC",
   "exported_at": "2026-03-06T12:00:00.031000Z",
   "source_version": "a57d205184ce4e64",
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
     "name": "part-9a136cfc270f4bebaa3bae2ded5bfcfc.parquet",
     "size": 753,
     "rows": 1,
     "sha256": "eeaca36a490ddfec2762e6923b96211edb7fb80d73af38b9e9ae91d9132e4c31",
     "md5": "tOTa68jJhDdRb+ukEIcA0Q=="
    }
   ]
  }
bucket:products/all.csv: |
  code,name
  a,Ant
  b,Bee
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
