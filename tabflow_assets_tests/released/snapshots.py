"""Saves all that a project has stored, and puts it back in a sandbox.

A snapshot is a folder:

    text.yaml        each text file of the project or its bucket; a SQLite file is dumped as SQL
    packed.tar.xz    the binary files, and texts that are too long to review
    bigquery.json    each table on the emulator, with its labels and rows
    reported.json    what the release itself showed and reported
"""

import io
import json
import os
import socket
import sqlite3
import tarfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pyarrow.parquet as pq
import yaml

from tabflow_assets_tests.sandbox import Sandbox

DATASETS = {name: f"{name}_released" for name in ("lake", "warehouse", "mart", "tabflow")}
_BUCKET, _DUMP = "bucket:", ".db.dump"
_LONGEST_TEXT = 20_000
_TABLE_KEYS = ("schema", "description", "labels", "timePartitioning", "clustering")


def save(box, cloud, target, reported):
    def anonymous(text):
        for mark, value in _places(box).items():
            text = text.replace(value, mark)
        return text.replace(f'\\"{socket.gethostname()}\\"', '\\"<host>\\"')

    target.mkdir(parents=True)
    texts = {}
    with tarfile.open(target / "packed.tar.xz", "w:xz") as archive:
        for name, content in sorted(_contents(box).items()):
            if not _is_binary(name):
                content = anonymous(content.decode()).encode()
            if _is_binary(name) or len(content) > _LONGEST_TEXT:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            else:
                texts[name] = content.decode()
    (target / "text.yaml").write_text(_as_yaml(texts), "utf-8")
    (target / "reported.json").write_text(anonymous(_as_json(reported, 3)) + "\n", "utf-8")
    if cloud:
        tables = _as_json(_bigquery_tables(cloud.bigquery()), 3)
        (target / "bigquery.json").write_text(anonymous(tables) + "\n", "utf-8")


def restore(name, folder, cloud=None):
    """The sandbox, on the clock at which the release left it, and what the release reported."""
    source = Path(__file__).with_name(f"{name}_{'bigquery' if cloud else 'local'}")
    box = Sandbox(folder, cloud)
    if cloud:
        box.configure(bigquery=box.environment["bigquery"] | {"datasets": DATASETS})

    def placed(text):
        for mark, value in (_places(box) | {"<host>": socket.gethostname()}).items():
            text = text.replace(mark, value)
        return text

    reported = json.loads(placed((source / "reported.json").read_text("utf-8")))
    box.now = datetime.fromisoformat(reported["now"])
    texts = yaml.safe_load((source / "text.yaml").read_text("utf-8"))
    contents = {path: text.encode() for path, text in texts.items()}
    with tarfile.open(source / "packed.tar.xz") as archive:
        contents |= {member.name: archive.extractfile(member).read() for member in archive}
    for path, content in contents.items():
        _put(box, path, content if _is_binary(path) else placed(content.decode()).encode())
    if cloud:
        tables = json.loads(placed((source / "bigquery.json").read_text("utf-8")))
        _create_tables(cloud.bigquery(), tables)
    return box, reported


def stored_records(box, cloud=None):
    """Each day's record, by table and day, read from where docs/stability.md says it is."""
    records = {}
    if cloud:
        client = cloud.bigquery()
        for table in client.list_tables(DATASETS["tabflow"]):
            kind, *name = table.table_id.split("-")
            if kind == "records" and name[0] in DATASETS:
                rows = (row for row in client.list_rows(table.reference) if row["day"] != "head")
                records[".".join(name)] = {row["day"]: json.loads(row["record"]) for row in rows}
        return records
    for file in sorted(box.folder.glob(".tabflow/local/warehouse/*/*/*.parquet")):
        if file.parts[-3] in DATASETS:
            record = json.loads(pq.read_metadata(file).metadata[b"tabflow.record"])
            if (amendment := file.with_suffix(".amended.json")).exists():
                amended = json.loads(amendment.read_bytes())
                record = amended if amended["version"] == record["version"] else record
            records.setdefault(".".join(file.parts[-3:-1]), {})[file.stem] = record
    return records


def stored_labels(cloud):
    client = cloud.bigquery()
    return {
        f"{layer}.{table.table_id}": client.get_table(table.reference).labels
        for layer in ("lake", "warehouse", "mart")
        for table in client.list_tables(DATASETS[layer])
    }


def landed(box):
    """The bytes of each file under the landing root, by its path there."""
    if box.bucket:
        return {blob.name: blob.download_as_bytes() for blob in box.bucket.list_blobs()}
    root = box.folder / "landing"
    return {f.relative_to(root).as_posix(): f.read_bytes() for f in root.rglob("*") if f.is_file()}


def _places(box):
    """What differs between machines, by the mark that stands for it."""
    places = {"<project>": str(box.folder.resolve())}
    if box.bucket:
        places["<bucket>"] = box.bucket.name
        places["<endpoint>"] = box.environment["bigquery"]["endpoint"]
    return places


def _is_binary(name):
    # The demo's ad reports are in Shift_JIS.
    return name.endswith((".parquet", ".gz", "/report.csv"))


def _contents(box):
    contents = {_BUCKET + name: data for name, data in landed(box).items()} if box.bucket else {}
    for file in box.folder.rglob("*"):
        name = file.relative_to(box.folder).as_posix()
        if file.suffix == ".db":
            with closing(sqlite3.connect(file)) as database:
                lines = [*database.iterdump(), "PRAGMA journal_mode=WAL;", ""]
            contents[name.removesuffix(".db") + _DUMP] = "\n".join(lines).encode()
        elif file.is_file() and file.suffix not in (".lock", ".db-wal", ".db-shm", ".pyc"):
            contents[name] = file.read_bytes()
    return contents


def _put(box, path, content):
    if path.startswith(_BUCKET):
        box.deliver(path.removeprefix(_BUCKET), content)
    elif path.endswith(_DUMP):
        file = box.folder / path.removesuffix(".dump")
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file)) as database:
            database.executescript("PRAGMA synchronous=OFF;" + content.decode())
    else:
        box.write(path, content)
        os.utime(box.folder / path, (box.now.timestamp(),) * 2)


def _bigquery_tables(client):
    tables = {}
    for dataset in DATASETS.values():
        for listed in client.list_tables(dataset):
            table = client.get_table(listed.reference)
            resource = {k: v for k, v in table.to_api_repr().items() if k in _TABLE_KEYS}
            rows = [dict(row) for row in client.list_rows(table)]
            tables[f"{dataset}.{table.table_id}"] = resource | {"rows": rows}
    return tables


def _create_tables(client, tables):
    from google.cloud.bigquery import Table, TableReference

    for dataset in DATASETS.values():
        client.create_dataset(dataset)
    for name, stored in tables.items():
        rows = stored.pop("rows")
        reference = TableReference.from_string(name, client.project).to_api_repr()
        table = client.create_table(Table.from_api_repr(stored | {"tableReference": reference}))
        if rows:
            assert client.insert_rows_json(table, rows) == []


def _as_json(value, depth, indent=""):
    """JSON that is broken into lines only down to that depth."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False, default=str)
    inner = indent + " "
    if isinstance(value, list):
        lines = [inner + _as_json(item, depth - 1, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = [f"{inner}{json.dumps(k)}: {_as_json(v, depth - 1, inner)}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _as_yaml(texts):
    class Blocks(yaml.SafeDumper):
        def represent_str(self, text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, "|" * ("\n" in text))

    Blocks.add_representer(str, Blocks.represent_str)
    return yaml.dump(texts, Dumper=Blocks, allow_unicode=True, width=1_000_000)
