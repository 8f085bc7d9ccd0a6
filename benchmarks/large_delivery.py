"""Time and peak memory of `tabflow run` while it loads one very large file.

python -m benchmarks.large_delivery [--gigabytes 2] [--format csv|json] [--against REVISION]

The targets are under 600 MB for 2 GB, and at most 1.1 times the time of the git revision that
`--against` names. Exits 1 if one is missed. The file is written to the temporary folder.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ROOT, Cost, check_out, load_and_count, median

TARGET_MB = 600
TARGET_RATIO = 1.1
SCHEMA = {
    "id": "STRING",
    "at": "TIMESTAMP",
    "user_id": "INT64",
    "cost": "NUMERIC",
    "path": "STRING",
}
ROWS_PER_CHUNK = 100_000
CHUNK_MARK = "######"


def write_project(folder: Path) -> None:
    (folder / "lake").mkdir(parents=True)
    (folder / "landing").mkdir()
    (folder / "tabflow.yaml").write_text(
        "name: large\nenvironments: {local: {storage: {landing: ./landing}}}\n"
    )
    (folder / "lake/events.yaml").write_text("load: {from: landing/events.*}\n")
    columns = [{"name": name, "type": kind} for name, kind in SCHEMA.items()]
    (folder / "lake/events.schema.json").write_text(json.dumps(columns))


def chunk_template(file_format: str) -> bytes:
    draw = random.Random(0)
    lines = []
    for number in range(ROWS_PER_CHUNK):
        row = (
            f"{CHUNK_MARK}-{number:06}-{draw.getrandbits(64):016x}",
            f"2026-01-01T{number % 24:02}:{number % 60:02}:00.{draw.randrange(1000):03}Z",
            draw.randrange(10**6),
            draw.randrange(10**5) / 100,
            f"/v1/notes/{draw.randrange(5000)}",
        )
        is_csv = file_format == "csv"
        lines.append(
            ",".join(map(str, row)) if is_csv else json.dumps(dict(zip(SCHEMA, row, strict=True)))
        )
    return ("\n".join(lines) + "\n").encode()


def write_delivery(path: Path, file_format: str, size: float) -> int:
    """Returns the number of rows, each with an id of its own."""
    template, chunks = chunk_template(file_format), 0
    with path.open("wb") as file:
        if file_format == "csv":
            file.write(f"{','.join(SCHEMA)}\n".encode())
        while file.tell() < size:
            file.write(template.replace(CHUNK_MARK.encode(), b"%06d" % chunks))
            chunks += 1
    return chunks * ROWS_PER_CHUNK


def load_afresh(folder: Path, code: Path, rows: int) -> Cost:
    cost, loaded = load_and_count(folder, "lake.events", code)
    if loaded != rows:
        sys.exit(f"{loaded:,} of {rows:,} rows were loaded.")
    shutil.rmtree(folder / ".tabflow")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--format", choices=["csv", "json"], default="csv")
    parser.add_argument("--against", metavar="REVISION", help="a git revision to compare with")
    parser.add_argument("--rounds", type=int, default=1, help="the revisions take turns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, codes = Path(temporary, "project"), {"this code": ROOT}
        if options.against:
            codes[options.against] = check_out(options.against, Path(temporary, "code"))
        write_project(folder)
        path = folder / f"landing/events.{options.format}"
        written = write_delivery(path, options.format, options.gigabytes * 1e9)
        turns = [
            [load_afresh(folder, code, written) for code in codes.values()]
            for _ in range(options.rounds)
        ]
    costs = [median(list(own)) for own in zip(*turns, strict=True)]
    print(f"{options.gigabytes:g} GB of {options.format}, {written:,} rows")
    for name, cost in zip(codes, costs, strict=True):
        print(f"{name:12} {cost}")
    ours, other = costs[0], costs[-1]
    if options.against:
        print(f"x{ours.wall / other.wall:.2f} time, x{ours.cpu / other.cpu:.2f} CPU")
    return int(ours.peak_mb >= TARGET_MB or ours.wall > other.wall * TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
