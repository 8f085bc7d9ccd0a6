"""What BigQuery does and its emulator does not, for the proxy to add.

Each rule follows the page of BigQuery's documentation that it names.
"""

import json
import re
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import requests
import sqlglot
from sqlglot import exp

from tabflow_assets_tests.servers.google_proxy import failed_job

LEAST_BILLED = 10 * 1024**2
_SPELLINGS = {"HOUR": "%Y%m%d%H", "DAY": "%Y%m%d", "MONTH": "%Y%m", "YEAR": "%Y"}
_PARTITIONS = r"`([^`]+)`\.INFORMATION_SCHEMA\.PARTITIONS(?= WHERE table_name IN \(([^)]*)\))"


class BigQueryRules:
    """Set it as a proxy's `rules`. Bytes are counted only once `bytes_per_value` is set."""

    def __init__(self, upstream, clock=lambda: datetime.now(UTC)):
        self._api = f"{upstream}/bigquery/v2/projects"
        self._clock = clock
        self._written = {}
        self._bills = {}
        self._loading = threading.Lock()
        self.bytes_per_value = 0
        """Far above the true 8, it lets a few rows stand for a large table."""
        self.billed = Counter()
        """By the labels `tabflow_table` and `tabflow_step`."""

    def __call__(self, request):
        path = urlsplit(request.path).path
        if request.method == "POST" and path.endswith("/tables"):
            return self._create(request)
        if request.job and "query" in request.job["configuration"]:
            return self._query(request)
        if request.job:
            with self._loading:  # The emulator fails some loads that overlap.
                reply = request.forward()
                job = request.job["jobReference"]
                while reply.ok and reply.json()["status"]["state"] != "DONE":
                    reply = requests.get(
                        f"{self._api}/{job['projectId']}/jobs/{job['jobId']}", timeout=60
                    )
            return reply.status_code, reply.json()
        if request.method == "GET" and path.rpartition("/")[2] in self._bills:
            return self._with_bill(request.forward(), self._bills[path.rpartition("/")[2]])
        if self.bytes_per_value and request.method == "GET" and re.search("/tables/[^/]+$", path):
            reply = request.forward()
            table = reply.json()
            size = {"numBytes": str(int(table.get("numBytes", 0)) * self.bytes_per_value // 8)}
            return reply.status_code, table | size
        return None

    def expire(self, name):
        """managing-partitioned-tables: a day expires from its end in UTC, even as it is written."""
        partitioning = self._table(name).get("timePartitioning", {})
        if milliseconds := partitioning.get("expirationMs"):
            first = (self._clock() - timedelta(milliseconds=int(milliseconds))).date()
            self._rows(f"DELETE FROM `{name}` WHERE `{partitioning['field']}` < '{first}'")

    def _create(self, request):
        """reference/rest/v2/datasets: a partitioned table inherits its dataset's expiry."""
        table = json.loads(request.body)
        place = table["tableReference"]
        if "timePartitioning" in table and "expirationMs" not in table["timePartitioning"]:
            dataset = self._get(f"{place['projectId']}/datasets/{place['datasetId']}")
            if default := dataset.get("defaultPartitionExpirationMs"):
                table["timePartitioning"]["expirationMs"] = default
                request.body = json.dumps(table).encode()

    def _query(self, request):
        configuration = request.job["configuration"]
        query, labels = configuration["query"], configuration.get("labels", {})
        sql = query["query"]
        # primary-foreign-keys: a table with a primary key cannot be renamed.
        for name in re.findall(r"ALTER TABLE `([^`]+)` RENAME", sql):
            if self._table(name).get("tableConstraints", {}).get("primaryKey"):
                return failed_job(request, "invalidQuery", f"Cannot rename {name}: primary key")
        bill = self._bill(query) if self.bytes_per_value else 0
        # best-practices-costs: a query over the limit fails, and is not billed.
        if bill > int(query.get("maximumBytesBilled", bill)):
            message = f"Query exceeded limit for bytes billed: {query['maximumBytesBilled']}"
            return failed_job(request, "bytesBilledLimitExceeded", message)
        query["query"] = re.sub(_PARTITIONS, self._partitions, sql)
        request.body = json.dumps(request.job).encode()
        reply = request.forward()
        if reply.ok and not configuration.get("dryRun"):
            job = request.job["jobReference"]
            self._bills[job["jobId"]] = bill
            self.billed[labels.get("tabflow_table"), labels.get("tabflow_step")] += bill
            if written := set(re.findall(r"INSERT INTO `([^`]+)`", sql)):
                self._get(f"{job['projectId']}/queries/{job['jobId']}")  # Waits for it to end.
                for name in written:
                    self.expire(name)
        return self._with_bill(reply, bill)

    def _with_bill(self, reply, bill):
        job = reply.json()
        if "query" in job.get("statistics", {}):
            sizes = dict.fromkeys(["totalBytesBilled", "totalBytesProcessed"], str(bill))
            job["statistics"]["query"] |= sizes
        return reply.status_code, job

    def _partitions(self, match):
        """information-schema-partitions: `last_modified_time` moves only when rows are written."""
        rows = []
        for short in re.findall("'([^']+)'", match[2]):
            table = self._table(name := f"{match[1]}.{short}")
            key = "CAST(NULL AS STRING)"
            if partitioning := table.get("timePartitioning"):
                spelling = _SPELLINGS[partitioning["type"]]
                key = f"FORMAT_TIMESTAMP('{spelling}', TIMESTAMP(t.`{partitioning['field']}`))"
            content = "BIT_XOR(FARM_FINGERPRINT(TO_JSON_STRING(t)))"
            found = self._rows(f"SELECT {key}, COUNT(*), {content} FROM `{name}` AS t GROUP BY 1")
            for partition, count, content in found:
                before, at = self._written.get((name, partition), (content, table["creationTime"]))
                at = at if before == content else table["lastModifiedTime"]
                self._written[name, partition] = content, at
                id_ = f"'{partition}'" if partition else "CAST(NULL AS STRING)"
                rows.append(
                    f"SELECT '{short}' AS table_name, {id_} AS partition_id, "
                    f"{count} AS total_rows, TIMESTAMP_MILLIS({at}) AS last_modified_time"
                )
        return f"({' UNION ALL '.join(rows)})" if rows else match[0]

    def _bill(self, query):
        """best-practices-costs: the columns named, in the partitions that constants select."""
        sql, parameters = query["query"], query.get("queryParameters", [])
        if "INFORMATION_SCHEMA" in sql:
            return LEAST_BILLED
        statements = sqlglot.parse(sql, dialect="bigquery")
        read = (s for s in statements if isinstance(s, exp.Query | exp.Insert | exp.Delete))
        return sum(self._bill_of(statement, parameters) for statement in read)

    def _bill_of(self, statement, parameters):
        """reference/standard-sql/dml-syntax: an INSERT pays for its query, a DELETE for its table.

        using-dml-with-partitioned-tables: removing whole partitions is free, unless clustered.
        """
        named, size, tables = {c.name.lower() for c in statement.find_all(exp.Column)}, 0, 0
        source = statement.expression if isinstance(statement, exp.Insert) else statement
        takes_all = isinstance(statement, exp.Delete) or source.is_star
        for node in source.find_all(exp.Table):
            name = ".".join(part.name for part in node.parts)
            if not node.db or "schema" not in (table := self._table(name)):
                continue
            columns = {field["name"].lower() for field in table["schema"]["fields"]}
            field = table.get("timePartitioning", {}).get("field")
            filters = list(_filters_on(node, field)) if field else []
            if isinstance(statement, exp.Delete) and filters and "clustering" not in table:
                continue
            if node.name.startswith("records-"):  # They are as small as they seem.
                tables += 1
                continue
            where = " AND ".join(f"({condition})" for condition in filters) or "TRUE"
            ((rows,),) = self._rows(f"SELECT COUNT(*) FROM `{name}` WHERE {where}", parameters)
            width = len(columns if takes_all or node.alias.lower() in named else columns & named)
            size, tables = size + int(rows) * width * self.bytes_per_value, tables + 1
        return max(size, tables * LEAST_BILLED)

    def _table(self, name):
        project, dataset, table = name.split(".")
        return self._get(f"{project}/datasets/{dataset}/tables/{table}")

    def _get(self, path):
        return requests.get(f"{self._api}/{path}", timeout=60).json()

    def _rows(self, sql, parameters=()):
        used = [parameter for parameter in parameters if f"@{parameter['name']}" in sql]
        body = {"query": sql, "useLegacySql": False, "queryParameters": used}
        reply = requests.post(f"{self._api}/acme-data/queries", json=body, timeout=60)
        assert reply.ok, reply.text
        return [[cell["v"] for cell in row["f"]] for row in reply.json().get("rows", [])]


def _filters_on(table, column):
    """querying-partitioned-tables: the conditions around it that name only this column."""
    node = table
    while node := node.find_ancestor(exp.Select, exp.Delete):
        if where := node.args.get("where"):
            is_and = isinstance(where.this, exp.And)
            for condition in where.this.flatten() if is_and else [where.this]:
                names = {c.name.lower() for c in condition.find_all(exp.Column)}
                if names == {column.lower()} and not condition.find(exp.Select):
                    bare = condition.transform(
                        lambda n: (
                            exp.column(column, quoted=True) if isinstance(n, exp.Column) else n
                        )
                    )
                    yield bare.sql("bigquery")
