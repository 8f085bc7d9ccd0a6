"""What `latest`, `history` and a cumulative table cost, beside what they must not exceed.

python -m benchmarks.kinds [merges|cumulative] [--stored 1000] [--days 365]
"""

import argparse
import json
import tempfile
from datetime import date, timedelta
from pathlib import Path

from benchmarks.measure import TABFLOW, Cost, measure, median

FIRST = date(2020, 1, 1)
RUN = [*TABFLOW, "run"]
MERGES = {
    "latest": "latest: {of: lake.feed, key: [id], order: seq, deleted: \"plan = 'gone'\"}",
    "history": "history: {of: lake.feed, key: [id], track: [plan]}",
}
TOTALS = """SELECT @partition_date AS day, id, SUM(seq) AS total FROM (
  SELECT id, seq FROM lake.feed WHERE day = @partition_date
  UNION ALL SELECT id, {column} FROM {table} WHERE day = DATE_SUB(@partition_date, INTERVAL 1 DAY)
) GROUP BY id"""


def write(folder: Path, path: str, text: str) -> None:
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_text(text)


def schema(**types: str) -> str:
    return json.dumps([{"name": name, "type": kind} for name, kind in types.items()])


def start_project(folder: Path, days: int) -> None:
    write(folder, "tabflow.yaml", "name: kinds\nenvironments: {local: {storage: {landing: ./in}}}")
    write(
        folder, "lake/feed.schema.json", schema(day="DATE", id="INT64", plan="STRING", seq="INT64")
    )
    partition = f"{{column: day, start: {FIRST}, end: {FIRST + timedelta(days - 1)}}}"
    write(
        folder, "lake/feed.yaml", f'load: {{from: "landing/{{date}}.csv"}}\npartition: {partition}'
    )


def deliver(folder: Path, day: int, keys: int, changes: int) -> None:
    """A row for each key. Each key's plan changes on one day only, so the tables stay one size."""
    lines = (f"{n},{'pro' if n % changes < day else 'free'},{day}\n" for n in range(keys))
    write(folder, f"in/{FIRST + timedelta(day)}.csv", "id,plan,seq\n" + "".join(lines))


def merges(root: Path, histories: list[int], keys: int, repeats: int) -> None:
    print("Target: one more day costs about the same, however many are stored.")
    for stored in histories:
        folder = root / str(stored)
        start_project(folder, stored + repeats)
        for kind, settings in MERGES.items():
            write(folder, f"warehouse/{kind}.yaml", settings)
        for day in range(stored):
            deliver(folder, day, keys, min(histories))
        measure(RUN, folder)
    costs: dict[tuple[str, int], list[Cost]] = {(k, n): [] for k in MERGES for n in histories}
    # The histories take turns, so that a slow minute of the machine's costs each the same.
    for later in range(repeats):
        for stored in histories:
            deliver(root / str(stored), stored + later, keys, min(histories))
            measure([*RUN, "lake.feed"], root / str(stored))
            for kind in MERGES:
                costs[kind, stored].append(measure([*RUN, f"warehouse.{kind}"], root / str(stored)))
    for kind in MERGES:
        base = median(costs[kind, histories[0]])
        for stored in histories:
            show(f"{kind}, one more day after {stored:,}", median(costs[kind, stored]), base)
        afresh = measure([*RUN, f"warehouse.{kind}", "--force"], root / str(histories[-1]))
        show(f"{kind}, all {histories[-1]:,} days afresh", afresh, base)


def cumulative(folder: Path, days: int, keys: int) -> None:
    print("Target: under x2 time.")
    start_project(folder, days)
    for day in range(days):
        deliver(folder, day, keys, days)
    for name, table, column in (
        ("plain", "lake.feed", "seq"),
        ("carried", "mart.carried", "total"),
    ):
        write(folder, f"mart/{name}.sql", TOTALS.format(table=table, column=column))
        write(folder, f"mart/{name}.schema.json", schema(day="DATE", id="INT64", total="INT64"))
        write(folder, f"mart/{name}.yaml", "partition: {column: day}")
    measure([*RUN, "lake.feed"], folder)
    base = measure([*RUN, "mart.plain"], folder)
    show(f"{days} days, each reading its input's", base, base)
    show(f"{days} days, each reading its own", measure([*RUN, "mart.carried"], folder), base)


def show(label: str, cost: Cost, base: Cost) -> None:
    print(
        f"{label:40} {cost}  x{cost.wall / base.wall:.2f} time, x{cost.cpu / base.cpu:.2f} CPU",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["merges", "cumulative"])
    parser.add_argument("--keys", type=int, default=2000, help="rows in a day")
    parser.add_argument("--repeats", type=int, default=3, help="new days that are timed")
    parser.add_argument("--stored", type=int, default=1000, help="days of the longer history")
    parser.add_argument("--days", type=int, default=365, help="of the cumulative table")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if options.only != "cumulative":
            merges(Path(temporary), [30, options.stored], options.keys, options.repeats)
        if options.only != "merges":
            cumulative(Path(temporary, "year"), options.days, options.keys)


if __name__ == "__main__":
    main()
