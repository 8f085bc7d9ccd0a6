"""What a long list of erased people costs: to erase them, and on each load afterwards.

python -m benchmarks.erasure [--people 10000] [--rows 2000000] [--repeats 3]

The targets: erasing costs one pass over each table, however many people there are, and the list
slows a load by under a tenth. Each is measured for an INT64 and for a STRING subject.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import TABFLOW, Cost, measure, median

MOST_SLOWDOWN = 1.1
DAYS = 10
USERS = 1_000_000
SPELLINGS = {"INT64": "{}", "STRING": "user-{:07}@example.test"}


def write_project(folder: Path, kind: str, rows: int) -> None:
    (folder / "lake").mkdir(parents=True)
    (folder / "landing").mkdir()
    (folder / "tabflow.yaml").write_text(
        "name: erasure\nenvironments: {local: {storage: {landing: ./landing}}}\n"
    )
    (folder / "lake/events.yaml").write_text(
        'load: {from: "landing/{date}.csv"}\nsubject: [user_id]\n'
        f"partition: {{column: day, start: 2026-01-01, end: 2026-01-{DAYS:02}}}\n"
    )
    types = {"day": "DATE", "user_id": kind, "at": "TIMESTAMP", "cost": "NUMERIC", "path": "STRING"}
    columns = [{"name": name, "type": own} for name, own in types.items()]
    (folder / "lake/events.schema.json").write_text(json.dumps(columns))
    lines = "".join(
        f"{SPELLINGS[kind].format(n * 7919 % USERS)},2026-01-01T{n % 24:02}:{n % 60:02}:00Z,"
        f"{n % 9973 / 100},/v1/notes/{n % 5000}\n"
        for n in range(rows // DAYS)
    )
    for day in range(1, DAYS + 1):
        (folder / f"landing/2026-01-{day:02}.csv").write_text(f"user_id,at,cost,path\n{lines}")


def erase(folder: Path, kind: str, people: int) -> Cost:
    values = [SPELLINGS[kind].format(n * 7919 % USERS) for n in range(people)]
    return measure([*TABFLOW, "erase", "user_id", *values, "--yes"], folder)


def compare(root: Path, kind: str, options: argparse.Namespace) -> float:
    """Prints the costs, and returns the ratio of the loads."""
    plain, one, many = (root / kind / name for name in ("plain", "one", "many"))
    write_project(plain, kind, options.rows)
    measure([*TABFLOW, "run"], plain)
    for copy in (one, many):
        shutil.copytree(plain, copy)
    # Both are in every day, so both rewrite the whole table.
    single, listed = erase(one, kind, 1), erase(many, kind, options.people)
    print(f"{kind:6} erase 1 person       {single}")
    print(f"{kind:6} erase {options.people:<14,} {listed}  {listed.cpu / single.cpu:.2f}x")
    loads = [
        [measure([*TABFLOW, "run", "--force"], folder) for folder in (plain, many)]
        for _ in range(options.repeats)
    ]
    without, with_list = (median(list(costs)) for costs in zip(*loads, strict=True))
    ratio = with_list.cpu / without.cpu
    print(f"{kind:6} load with no list    {without}")
    print(f"{kind:6} load with the list   {with_list}  {ratio:.2f}x")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        ratios = [compare(Path(root), kind, options) for kind in SPELLINGS]
    if max(ratios) >= MOST_SLOWDOWN:
        sys.exit(f"The list slows a load by {max(ratios) - 1:.0%}.")


if __name__ == "__main__":
    main()
