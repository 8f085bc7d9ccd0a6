"""`tabflow diff` of one changed mart, beside building those days. It may take 1.5 times as long.

python -m benchmarks.diff [--days N] [--rows N]
"""

import argparse
import json
import random
import subprocess
import tempfile
from datetime import timedelta
from pathlib import Path

from benchmarks.kinds import FIRST, schema, write
from benchmarks.measure import TABFLOW, measure, median

DELAYS = """SELECT day, carrier, COUNT(*) AS flights, COUNTIF(delay > {}) AS late
FROM lake.flights WHERE day BETWEEN @start_date AND @end_date GROUP BY day, carrier"""
MONTHS = "SELECT DATE_TRUNC(day, MONTH) AS month, SUM(late) AS late FROM mart.delays GROUP BY 1"


def lay_out(folder: Path, days: int, rows: int) -> None:
    """A year of flights, a daily mart, and a table that reads all of that mart."""
    write(folder, "tabflow.yaml", "name: diff\nenvironments: {local: {storage: {landing: ./in}}}")
    write(folder, "lake/flights.schema.json", schema(day="DATE", carrier="STRING", delay="INT64"))
    partition = f"{{column: day, start: {FIRST}, end: {FIRST + timedelta(days - 1)}}}"
    load = '{from: "landing/{date}.csv"}'
    write(folder, "lake/flights.yaml", f"load: {load}\npartition: {partition}")
    write(folder, "mart/delays.yaml", "partition: {column: day}\nchecks: {unique: [carrier]}")
    write(folder, "mart/delays.sql", DELAYS.format(0))
    write(folder, "mart/months.sql", MONTHS)
    chance = random.Random(0)
    for day in range(days):
        lines = (f"C{chance.randrange(16)},{chance.randrange(-20, 120)}\n" for _ in range(rows))
        write(folder, f"in/{FIRST + timedelta(day)}.csv", "carrier,delay\n" + "".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--rows", type=int, default=920, help="in each day")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lay_out(folder, options.days, options.rows)
        measure([*TABFLOW, "run"], folder)
        write(folder, "mart/delays.sql", DELAYS.format(-1))
        shown = json.loads(subprocess.check_output([*TABFLOW, "diff", "--json"], cwd=folder))
        days = shown["tables"]["mart.delays"]["days"]
        week = ["--from", days[0], "--to", days[-1]]
        bounded, plain, builds = [], [], []
        for turn in range(options.turns):
            write(folder, "mart/delays.sql", DELAYS.format(turn + 1))
            bounded.append(measure([*TABFLOW, "diff", *week], folder))
            plain.append(measure([*TABFLOW, "diff"], folder))
            builds.append(measure([*TABFLOW, "run", *week], folder))
    build = median(builds)
    print(f"{'run, ' + str(len(days)) + ' days':38}{build}")
    for label, costs in {"diff of those days": bounded, "diff, with all history": plain}.items():
        cost = median(costs)
        print(
            f"{label:38}{cost}  {cost.wall / build.wall:.2f}x wall {cost.cpu / build.cpu:.2f}x CPU"
        )


if __name__ == "__main__":
    main()
