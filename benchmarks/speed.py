"""Tabflow beside SQLMesh and a bare DuckDB script, on the same files in the same run.

    python -m benchmarks.speed [--days 30] [--rows 100000] [--rounds 3] [--against REVISION]

SQLMesh, and the DuckDB that it brings for the script, are installed under .tools/ on first use.
`--against` adds Tabflow as of another git revision. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from benchmarks.applog import SYSTEMS, copy_project, first_of_last, write_logs
from benchmarks.measure import ROOT, TABFLOW, Cost, check_out, measure, median

PEERS = Path(__file__).parent / "peers"
PEER_ENVIRONMENT = Path(os.environ.get("TABFLOW_TEST_TOOLS") or ROOT / ".tools", "sqlmesh")
MOST_MB = 600
TARGETS = {"backfill": 0.90, "one more day": 0.95, "nothing changed": 0.20}
RESULT = "SELECT CAST(day AS STRING) AS day, os, users FROM {} ORDER BY day, os"


@dataclass
class Contender:
    name: str
    folder: Path
    code: Path | None = None
    """For Tabflow, where its package is."""

    def command(self, step: str, last_day: date) -> list[str]:
        if self.code:
            return [*TABFLOW, "run"]
        if self.name == "bare script":
            return [peer_program("python"), str(PEERS / "bare.py")]
        if step == "backfill":
            now = str(last_day + timedelta(1))
            return [peer_program("sqlmesh"), "plan", "--auto-apply", "--execution-time", now]
        return [peer_program("sqlmesh"), "run", "--ignore-cron", "--end", str(last_day)]

    def result(self) -> list[list[object]]:
        if self.code:
            query = [*TABFLOW, "query", "--json", RESULT.format("mart.dau")]
            variables = os.environ | {"PYTHONPATH": str(self.code)}
            rows = json.loads(subprocess.check_output(query, cwd=self.folder, env=variables))
            return [list(row.values()) for row in rows]
        database, table = (
            ("applog.db", "mart.dau") if self.name == "SQLMesh" else ("", "'dau/*.parquet'")
        )
        code = (
            "import duckdb, json, sys; "
            "print(json.dumps(duckdb.connect(sys.argv[1]).sql(sys.argv[2]).fetchall()))"
        )
        query = [peer_program("python"), "-c", code, database, RESULT.format(table)]
        return list(json.loads(subprocess.check_output(query, cwd=self.folder)))


def peer_program(name: str) -> str:
    if not (PEER_ENVIRONMENT / "bin/sqlmesh").exists():
        venv.create(PEER_ENVIRONMENT, with_pip=True)
        subprocess.run(
            [PEER_ENVIRONMENT / "bin/pip", "install", "-q", "sqlmesh==0.236.4"], check=True
        )
    return str(PEER_ENVIRONMENT / "bin" / name)


def one_round(
    codes: dict[str, Path],
    logs: Path,
    first_day: date,
    days: int,
    costs: dict[tuple[str, str], list[Cost]],
) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        contenders = [
            *(
                Contender(name, copy_project(root / f"tabflow{n}", first_day), codes[name])
                for n, name in enumerate(codes)
            ),
            Contender("SQLMesh", copy_project(root / "sqlmesh", first_day, PEERS / "sqlmesh")),
            Contender("bare script", root / "bare"),
        ]
        last_day = first_day + timedelta(days - 1)
        for step in TARGETS:
            last_day += timedelta(step == "one more day")
            for contender in contenders:
                if (logs / step).exists():
                    shutil.copytree(logs / step, contender.folder / "landing", dirs_exist_ok=True)
                command = contender.command(step, last_day)
                cost = measure(command, contender.folder, contender.code or ROOT)
                costs[step, contender.name].append(cost)
        first, *others = (contender.result() for contender in contenders)
        if len(first) != days * len(SYSTEMS) or any(other != first for other in others):
            sys.exit("They do not agree on mart.dau.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30, help="of the backfill")
    parser.add_argument("--rows", type=int, default=100_000, help="in a day")
    parser.add_argument("--against", metavar="REVISION", help="a git revision to compare with")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    costs: dict[tuple[str, str], list[Cost]] = defaultdict(list)
    first_day = first_of_last(options.days + 1)
    with tempfile.TemporaryDirectory() as temporary:
        logs, codes = Path(temporary), {"Tabflow": ROOT}
        if options.against:
            codes[f"at {options.against}"] = check_out(options.against, logs / "code")
        next_day = write_logs(logs / "backfill", first_day, options.days, options.rows)
        write_logs(logs / "one more day", next_day, 1, options.rows)
        for _ in range(options.rounds):
            one_round(codes, logs, first_day, options.days, costs)
    print(f"The median of {options.rounds} rounds. All agree on mart.dau.")
    missed = False
    for (step, name), measured in costs.items():
        cost, peer = median(measured), median(costs[step, "SQLMesh"])
        ratio = cost.wall / peer.wall
        target = f" (target {TARGETS[step]:.2f})" if name == "Tabflow" else ""
        shares = f"{ratio:.2f} of SQLMesh's time{target}, {cost.cpu / peer.cpu:.2f} of its CPU"
        print(f"{step:16} {name:12} {cost}  {shares}")
        missed |= name == "Tabflow" and (ratio > TARGETS[step] or cost.peak_mb >= MOST_MB)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
