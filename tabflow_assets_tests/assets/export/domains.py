"""An owner and a receiver, with the folder or the bucket between them."""

import json
from io import BytesIO

import pyarrow.parquet as pq

from tabflow_assets_tests.sandbox import Sandbox

DAYS = {"column": "day", "start": "2026-03-01", "end": "2026-03-02"}
COLUMNS = "day DATE!, region STRING, users INT64"
USERS = """
SELECT day, region, COUNT(DISTINCT email) AS users, MAX(email) AS someone
FROM lake.visits WHERE day BETWEEN @start_date AND @end_date GROUP BY day, region
"""
EXPORT = {
    "table": "mart.users",
    "columns": ["day", "region", "users"],
    "min_group": {"column": "users", "at_least": 2},
    "to": "outbox/users/dt={date}/",
}


class Domains:
    def __init__(self, folder, cloud=None):
        self.shared = folder / "shared"
        self.bucket = cloud.new_bucket() if cloud else None
        self.owner = self._project(folder, "owner", "outbox", cloud)
        self.receiver = self._project(folder, "receiver", "inbox", cloud)
        load = {"from": "landing/dt={date}/*.csv"}
        visits = "day DATE!, email STRING, region STRING"
        self.owner.table("lake.visits", visits, load=load, partition=DAYS, personal=["email"])
        by_day = {"column": "day"}
        self.owner.table("mart.users", f"{COLUMNS}, someone STRING", USERS, partition=by_day)
        self.export()
        self.receive()

    def _project(self, folder, name, root, cloud):
        box = Sandbox(folder / name, cloud)
        box.head["name"] = name
        box.environment["storage"][root] = f"gs://{self.bucket.name}" if cloud else "../shared"
        box.configure()
        return box

    def export(self, **changes):
        self.owner.write("exports/users.yaml", EXPORT | changes)

    def receive(self, columns=COLUMNS, partition=DAYS, **load):
        load = {"from": "inbox/users/dt={date}/", "handoff": True} | load
        self.receiver.table("lake.users", columns, load=load, partition=partition)

    def visit(self, day, **members):
        rows = (f"{r}{n}@example.com,{r}\n" for r, many in members.items() for n in range(many))
        self.owner.deliver(f"dt=2026-03-{day:02}/a.csv", "email,region\n" + "".join(rows))

    def send(self, **flags):
        return self.owner.run(**flags)["exports"]["export.users"]

    def load(self, **flags):
        return self.receiver.run(**flags)["tables"]["lake.users"]

    def received(self):
        return [(int(day[-2:]), *rest) for day, *rest in self.receiver.rows("lake.users")]

    def files(self, day):
        """The content of each file in the day's folder, by name."""
        prefix = f"users/dt=2026-03-{day:02}/"
        if self.bucket:
            blobs = self.bucket.list_blobs(prefix=prefix)
            return {blob.name.removeprefix(prefix): blob.download_as_bytes() for blob in blobs}
        return {file.name: file.read_bytes() for file in self.shared.glob(f"{prefix}*")}

    def exported(self, day):
        """The rows of every Parquet file there, listed or not."""
        parts = (data for name, data in self.files(day).items() if name.endswith(".parquet"))
        return [row for data in parts for row in pq.read_table(BytesIO(data)).to_pylist()]

    def folder(self, day):
        return self.shared / f"users/dt=2026-03-{day:02}"

    def manifest(self, day):
        return json.loads(self.files(day)["_manifest.json"])

    def part(self, day):
        return self.folder(day) / self.manifest(day)["files"][0]["name"]

    def edit_manifest(self, number, **changes):
        text = json.dumps(self.manifest(number) | changes)
        (self.folder(number) / "_manifest.json").write_text(text)
