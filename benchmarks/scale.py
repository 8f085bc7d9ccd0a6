"""How Tabflow's cost grows with rows, days, files and tables, and with the history that is stored.

python -m benchmarks.scale [growth|history] [--days 30] [--rows 100000] [--stored 3000]

Exits 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from benchmarks.applog import FILES_A_DAY, copy_project, first_of_last, write_logs
from benchmarks.measure import TABFLOW, Cost, measure, median

RUN = [*TABFLOW, "run"]
NEW_DAYS = 5
OWN_TABLES = 3
MOST_TIME, MOST_MEMORY, MOST_TIME_WITH_HISTORY = 11, 2, 1.5


class Size(NamedTuple):
    rows: int
    days: int
    files: int = FILES_A_DAY
    tables: int = OWN_TABLES


def backfill(folder: Path, size: Size) -> tuple[Cost, date]:
    """Also returns the next day."""
    first = first_of_last(size.days + NEW_DAYS)
    copy_project(folder, first)
    for number in range(size.tables - OWN_TABLES):
        for file in (folder / "mart").glob("dau.*"):
            shutil.copy(file, file.with_name(file.name.replace("dau", f"dau_{number}")))
    next_day = write_logs(folder / "landing", first, size.days, size.rows, size.files)
    return measure(RUN, folder), next_day


def backfill_cost(size: Size) -> Cost:
    with tempfile.TemporaryDirectory() as temporary:
        return backfill(Path(temporary, "applog"), size)[0]


def growth(size: Size) -> bool:
    print(f"Targets: at most x{MOST_TIME} time and x{MOST_MEMORY} memory.")
    base, is_met = backfill_cost(size), True
    show(f"{size.days} days of {size.rows:,} rows", base, base)
    for what, amount in size._asdict().items():
        cost = backfill_cost(size._replace(**{what: amount * 10}))
        show(f"ten times the {what}", cost, base)
        is_met &= cost.wall <= base.wall * MOST_TIME and cost.peak_mb <= base.peak_mb * MOST_MEMORY
    return is_met


def history(short: int, long: int, rows: int) -> bool:
    """The two histories take turns, so that a slow minute of the machine's costs each the same."""
    print(f"Target: at most x{MOST_TIME_WITH_HISTORY} time.")
    with tempfile.TemporaryDirectory() as temporary:
        folders = {Path(temporary, "short"): short, Path(temporary, "long"): long}
        for folder, days in folders.items():
            _, day = backfill(folder, Size(rows=100, days=days, files=1))
        costs: dict[Path, list[Cost]] = {folder: [] for folder in folders}
        for later in range(NEW_DAYS):
            for folder in folders:
                write_logs(folder / "landing", day + timedelta(later), 1, rows)
                costs[folder].append(measure(RUN, folder))
    base, cost = map(median, costs.values())
    show(f"one more day, with {short:,} stored", base, base)
    show(f"one more day, with {long:,} stored", cost, base)
    return cost.wall <= base.wall * MOST_TIME_WITH_HISTORY


def show(label: str, cost: Cost, base: Cost) -> None:
    ratios = f"x{cost.wall / base.wall:.2f} time, x{cost.peak_mb / base.peak_mb:.2f} memory"
    print(f"{label:34} {cost}  {ratios}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["growth", "history"])
    parser.add_argument("--days", type=int, default=30, help="of the base case")
    parser.add_argument("--rows", type=int, default=100_000, help="in a day of the base case")
    parser.add_argument("--stored", type=int, default=3000, help="days of the longer history")
    options, is_met = parser.parse_args(), True
    if options.only != "history":
        is_met &= growth(Size(options.rows, options.days))
    if options.only != "growth":
        is_met &= history(options.days, options.stored, options.rows)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
