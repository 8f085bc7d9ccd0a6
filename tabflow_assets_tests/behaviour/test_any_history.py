"""Whatever is delivered, edited, broken or killed, a day that is called current is correct.

Each seed draws a project and a history. What the tables should hold is worked out here, in plain
Python, from all the files. A failure prints the project and the steps that led to it.
To try more histories, set TABFLOW_TEST_HISTORIES to their number.
"""

import contextlib
import io
import itertools
import json
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from tabflow_assets.engine.results import Reporter
from tabflow_assets_tests.sandbox import Sandbox

HISTORIES = int(os.environ.get("TABFLOW_TEST_HISTORIES", "7"))
DAY = timedelta(days=1)
# Across the end of a month, for the queries that sum a month to date.
DAYS = [date(2026, 2, 26) + n * DAY for n in range(6)]
FROZEN_THROUGH = DAYS[2]
CODES = "ab"
STRAY_CLOCKS = [datetime(1970, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC), None]
POISON = -1_000_000
"""An amount that makes a sum negative, which fails a table's check."""


FIGURES = "ts TIMESTAMP, code STRING, amount INT64"
HISTORY_AS_ROWS = (
    "(SELECT TIMESTAMP(valid_from) AS ts, amount, "
    "code || IFNULL(' ' || CAST(valid_to AS STRING), '') AS code FROM {})"
)


class Row(NamedTuple):
    """All tables have these columns, so any query can read any table."""

    day: date | None
    ts: datetime | None
    code: str
    amount: int


class Expected(NamedTuple):
    """A day as a build from scratch would give it."""

    rows: list[Row]
    running: bool = False
    """It, or a day that it must have, has not ended."""
    lacking: bool = False
    """It was built over a gap."""


FAILED, WAITING = "failed", "waiting"


def midnight(day, zone):
    return datetime.combine(day, time.min, ZoneInfo(zone))


def first_day(day, every):
    """Of its day, week or month."""
    return day - {"day": 0, "week": day.weekday(), "month": day.day - 1}[every] * DAY


def label(day):
    return str(day or "all")


# The queries

IN_RANGE = "BETWEEN @start_date AND @end_date"
BY_DAY = {
    # A filter on the input's partition column, and whether it lets `day` read the day `other`.
    "same day": (f"s.day {IN_RANGE}", lambda day, other, n: other == day),
    "window": (
        "s.day BETWEEN DATE_SUB(@partition_date, INTERVAL {n} DAY) AND @partition_date",
        lambda day, other, n: day - n * DAY <= other <= day,
    ),
    "days ahead": (
        "s.day >= @partition_date AND s.day <= DATE_ADD(@partition_date, INTERVAL {n} DAY)",
        lambda day, other, n: day <= other <= day + n * DAY,
    ),
    "month to date": (
        "s.day BETWEEN DATE_TRUNC(@partition_date, MONTH) AND @partition_date",
        lambda day, other, n: day.replace(day=1) <= other <= day,
    ),
    "running total": ("s.day <= @partition_date", lambda day, other, n: other <= day),
}
BY_EVENT_TIME = {
    "event time": "s.ts >= @start_time AND s.ts < @end_time",
    "event date": f"DATE(s.ts, '{{zone}}') {IN_RANGE}",
}
EVERY_OTHER_DAY = "MOD(UNIX_DATE(s.day), 2) = MOD(UNIX_DATE(@partition_date), 2)"
PERIODS = {"week": "ISOWEEK", "month": "MONTH"}
SHAPES = [*BY_DAY, *BY_EVENT_TIME, "reads all", "dimension", "join", "total"]
MERGES = ["latest", "history"]
CEILING = 2500
"""Of a cumulative table's amounts, so that a change is often forgotten after some days."""


@dataclass
class Table:
    name: str
    days: list
    """`[None]` if it is unpartitioned."""
    zone: str = "UTC"
    shape: str = "lake"
    source: "Table | None" = None
    joined: "Table | None" = None
    n: int = 1
    factor: int = 1
    settings: dict = field(default_factory=dict)
    keep: str | None = None
    """Set for a lake table whose files hold many days."""
    view: str | None = None
    """The view through which it reads its source, which then applies the factor."""

    @property
    def every(self):
        return self.shape if self.shape in PERIODS else "day"

    def end_of(self, day):
        following = next(
            day + n * DAY for n in range(1, 32) if first_day(day + n * DAY, self.every) != day
        )
        return midnight(following, self.zone)

    @property
    def inputs(self):
        return [table for table in (self.source, self.joined) if table]

    @property
    def partitioned(self):
        return self.days != [None]

    def sql(self):
        day, where, join, amount = "s.day", f"s.day {IN_RANGE}", "", "s.amount"
        if self.shape in BY_EVENT_TIME:
            day, where = f"DATE(s.ts, '{self.zone}')", BY_EVENT_TIME[self.shape]
        elif self.shape == "reads all":
            day, where = "@partition_date", EVERY_OTHER_DAY
        elif self.shape in BY_DAY and self.shape != "same day":
            day, where = "@partition_date", BY_DAY[self.shape][0]
        elif self.shape in PERIODS:
            day = f"DATE_TRUNC(s.day, {PERIODS[self.shape]})"
        elif self.joined:
            amount = "s.amount + IFNULL(j.amount, 0)"
            join = f" LEFT JOIN {self.joined.name} AS j ON j.code = s.code"
            if self.joined.shape in PERIODS:
                join += f" AND j.day = DATE_TRUNC(s.day, {PERIODS[self.joined.shape]})"
            elif self.joined.partitioned:
                join += f" AND j.day = s.day AND j.day {IN_RANGE}"
        source, total = self.view or self.source.name, f"SUM({amount})"
        total += "" if self.view else f" * {self.factor}"
        if self.shape == "cumulative":
            own = f"SELECT day + 1, ts, code, amount FROM {self.name} WHERE day = @start_date - 1"
            source = f"(SELECT day, ts, code, amount FROM {source} UNION ALL {own})"
            total = f"LEAST({total}, {CEILING})"
        elif self.shape == "snapshot":
            where += " AND MOD(s.amount, 5) != 0"
            total = f"MOD(ABS({total}), 2)"
        figures = f"MAX(s.ts) AS ts, s.code, {total} AS amount"
        if not self.partitioned:
            return f"SELECT {figures} FROM {source} AS s GROUP BY s.code"
        groups = "s.code" if day == "@partition_date" else "1, s.code"
        where = where.format(n=self.n, zone=self.zone)
        return (
            f"SELECT {day} AS day, {figures} FROM {source} AS s{join} "
            f"WHERE {where} GROUP BY {groups}"
        )

    def merge(self):
        """Its settings, if it is a `latest` or a `history`."""
        if self.shape == "history":
            return {"of": self.source.name, "key": ["code"], "track": ["amount"]}
        deleted = f"MOD(amount, {self.n + 1}) = 0"
        return {
            "of": self.source.name,
            "key": "code",
            "order": ["ts", "amount"],
            "deleted": deleted,
        }

    def latest(self, rows):
        in_order = sorted(rows, key=lambda r: (r.ts is not None, r.ts or 0, r.amount))
        newest = {row.code: row._replace(day=None) for row in in_order}
        return [row for row in newest.values() if row.amount % (self.n + 1)]

    def history(self, snapshots):
        """As `HISTORY_AS_ROWS` reads it."""
        ended, holding = [], {}
        for day, rows in snapshots.items():
            amounts = {row.code: row.amount for row in rows}
            for code in [code for code, row in holding.items() if amounts.get(code) != row.amount]:
                ended.append(holding.pop(code)._replace(code=f"{code} {day}"))
            for code, amount in amounts.items():
                holding.setdefault(code, Row(None, midnight(day, "UTC"), code, amount))
        return [*ended, *holding.values()]

    def evaluate(self, day, rows, joined_rows, own_rows=()):
        """What `sql` gives for a day, from all the rows of its inputs."""
        if self.shape in BY_EVENT_TIME:
            start, end = midnight(day, self.zone), midnight(day + DAY, self.zone)
            rows = [row for row in rows if row.ts and start <= row.ts < end]
        elif self.shape == "reads all":
            rows = [row for row in rows if (row.day - day).days % 2 == 0]
        elif self.partitioned:
            rows = [row for row in rows if row.day in self.awaited(day, self.source)]
        factor = 1 if self.view else self.factor
        if self.view:
            rows = [row._replace(amount=row.amount * self.factor) for row in rows]
        if self.shape == "snapshot":
            rows = [row for row in rows if row.amount % 5]
        finish = {"cumulative": lambda n: min(n, CEILING), "snapshot": lambda n: abs(n) % 2}
        groups = defaultdict(list)
        for row in (*rows, *own_rows):
            own = day and self.joined and first_day(day, self.joined.every)
            matches = [j.amount for j in joined_rows if j.code == row.code and j.day in (None, own)]
            groups[row.code] += [(row.ts, row.amount + more) for more in matches or [0]]
        return [
            Row(
                day,
                max((ts for ts, _ in group if ts), default=None),
                code,
                finish.get(self.shape, int)(sum(amount for _, amount in group) * factor),
            )
            for code, group in groups.items()
        ]

    def awaited(self, day, upstream):
        """The input's days without which this day must not be built."""
        if not upstream.partitioned:
            return [None]
        if not self.partitioned:
            return []
        if upstream.shape in PERIODS:
            return [first_day(day, upstream.every)]
        if self.shape in PERIODS:
            return [other for other in upstream.days if first_day(other, self.every) == day]
        if self.shape in BY_EVENT_TIME:
            start, end = midnight(day, self.zone), midnight(day + DAY, self.zone)
            return [
                other
                for other in upstream.days
                if midnight(other, upstream.zone) < end
                and start < midnight(other + DAY, upstream.zone)
            ]
        _, reads = BY_DAY.get(self.shape, BY_DAY["same day"])
        return [other for other in upstream.days if reads(day, other, self.n)]


def draw_table(random, name, shape, earlier):
    daily = [table for table in earlier if len(table.days) > 3 and table.shape != "share"]
    source = random.choice([daily[0], daily[-1], random.choice(daily)])
    table = Table(name, source.days, source.zone, shape, source, n=random.randint(1, 3))
    if shape in ("total", "latest"):
        table.days = [None]
    elif shape == "history":
        table.source, table.days = earlier[-1], [None]
    elif shape == "dimension":
        table.joined = random.choice([other for other in earlier if not other.partitioned])
    elif shape in PERIODS:
        table.days = sorted({first_day(day, shape) for day in source.days})
    elif shape == "share":
        table.joined = [other for other in earlier if other.shape in PERIODS][-1]
        table.source = table.joined.source
        table.days, table.zone = table.source.days, table.source.zone
    elif shape == "join":
        table.source, table.joined = daily[:2]
        table.days, table.zone = DAYS, "UTC"
    elif shape in BY_EVENT_TIME:
        table.zone = random.choice(["UTC", "Asia/Tokyo", "Asia/Tokyo", "America/New_York"])
        start = midnight(source.days[0], source.zone)
        end = midnight(source.days[-1] + DAY, source.zone)
        table.days = [
            day
            for day in DAYS
            if start <= midnight(day, table.zone) and midnight(day + DAY, table.zone) <= end
        ]
    elif shape == "window" and random.random() < 0.3:
        table.settings["lookback"], table.days = "1d", source.days[1:]  # Perhaps too narrow.
    if random.random() < 0.3:
        table.settings["checks"] = {"custom": {"sign": f"SELECT * FROM {name} WHERE amount < 0"}}
    if table.partitioned and random.random() < 0.2 and shape != "week":
        table.settings["frozen_through"] = FROZEN_THROUGH
    return table


# The files


class Line(NamedTuple):
    id: int
    ts: datetime | None
    code: str
    amount: int | str
    """Text makes the file a bad one."""


def is_bad(lines):
    return any(isinstance(line.amount, str) for line in lines)


def as_csv(lines):
    cells = ((n, f"{ts:%FT%TZ}" if ts else "", code, amount) for n, ts, code, amount in lines)
    return "id,ts,code,amount\n" + "".join(",".join(map(str, row)) + "\n" for row in cells)


def as_export(rows):
    """Of pairs of a day and a line."""
    header, *lines = as_csv([line for _, line in rows]).splitlines()
    days = [f"{day},{line}\n" for (day, _), line in zip(rows, lines, strict=True)]
    return f"day,{header}\n" + "".join(days)


class Killed(BaseException):
    pass


class Killer(Reporter):
    """Stops the run dead after so many signs of progress."""

    def __init__(self, after):
        self.left = after

    def _step(self, *_):
        self.left -= 1
        if self.left < 0:
            raise Killed

    started = advanced = ended = _step


class History:
    """A drawn project, the steps that can happen to it, and what must hold after each."""

    def __init__(self, box, seed, shapes, keep=None, views=0.0):
        self.box, self.random, self.ids = box, Random(seed), itertools.count(1)
        self.files = defaultdict(dict)
        """By table and day, each file's lines by its name."""
        self.frozen = {}
        """By table and day, the rows that a day had when it froze or was restated."""
        self.stored, self.delivered = defaultdict(Counter), {}
        self.settled = None
        """The stored rows after the last run, if it left no work and only files changed since."""

        self.lakes = [Table("lake.orders", DAYS), Table("lake.prices", [None])]
        if "join" in shapes:
            self.lakes.append(Table("lake.refunds", DAYS))
        self.exports = {}
        """Oldest first, the days and lines of each file of many days, by its name."""
        if keep:
            self.lakes.insert(0, Table("lake.ads", DAYS, keep=keep))
        self.tables = list(self.lakes)
        for number, shape in enumerate(shapes):
            self.tables.append(draw_table(self.random, f"mart.t{number}", shape, self.tables))
        self.marts = self.tables[len(self.lakes) :]
        for table in self.marts if views else ():
            if table.shape not in (*MERGES, "dimension", "join") and self.random.random() < views:
                table.view = f"{table.name}_source"
        self.exported = self.random.choice([t for t in self.marts if t.shape != "history"])
        self.shown = self.random.choice(self.marts)
        for table in self.tables:
            self.define(table)
        folder = "landing/out/{date}/" if self.exported.partitioned else "landing/out/all/"
        export = {"table": self.exported.name, "columns": ["ts", "code", "amount"], "to": folder}
        box.write("exports/out.yaml", export)
        if not box.bucket:
            box.write("datasources/report.yaml", {"name": "Report", "reads": [self.shown.name]})
        print(f"export.out has {self.exported.name}, and tableau.report has {self.shown.name}")

        box.now = midnight(DAYS[-1], "UTC") + self.random.choice([0.5, 20, 20]) * DAY
        print(f"It is {box.now}")
        if keep:
            self.put_export("e000", DAYS[:4])
        for lake in self.lakes_by_day:
            for day in lake.days:
                if day is None or self.random.random() < 0.95:
                    self.put(lake.name, day, "a", self.draw_lines(day, astray=0.1))

    @property
    def lakes_by_day(self):
        return [lake for lake in self.lakes if not lake.keep]

    def define(self, table, comment=""):
        columns = "day DATE!, " * table.partitioned + FIGURES
        settings = dict(table.settings)
        if table.partitioned:
            settings["partition"] = {"column": "day", "timezone": table.zone}
        if table.shape in PERIODS:
            ends = {"start": table.source.days[0], "end": table.source.days[-1]}
            settings["partition"] |= {"every": table.every, **ends}
        if table.view:
            sql = (
                f"SELECT day, ts, code, amount * {table.factor} AS amount FROM {table.source.name}"
            )
            self.box.table(table.view, f"day DATE, {FIGURES}", comment + sql, view=True)
            print(f"{table.view}: {sql}")
        if table.shape in MERGES:
            settings[table.shape] = table.merge()
            self.box.write(f"{table.name.replace('.', '/')}.yaml", settings)
            if table.shape == "latest":
                self.box.table(table.name, columns, **settings)
            print(f"{table.name}: {settings}")
            return
        if table.source:
            self.box.table(table.name, columns, comment + table.sql(), **settings)
            print(f"{table.name}: {table.sql()} {settings}")
            return
        if table.partitioned:
            settings["partition"] |= {"start": DAYS[0], "end": DAYS[-1]}
        folder = "{date}" if table.partitioned else "all"
        load = {"from": f"landing/{table.name}/{folder}/*.csv"}
        if table.keep:
            load = {"from": f"landing/{table.name}/*.csv", "keep": table.keep}
        self.box.table(table.name, f"id INT64!, {columns}", load=load, **settings)

    def draw_lines(self, day, astray=0.4):
        """`astray` is the chance of an event of another day, or from a clock that is wrong."""
        random, lines = self.random, []
        for code in CODES:
            when = random.choice(DAYS) if random.random() < astray else day or DAYS[0]
            ts = midnight(when, "UTC") + timedelta(hours=random.choice([0, 3, 5, 12, 15, 23]))
            ts = random.choice(STRAY_CLOCKS) if random.random() < astray / 4 else ts
            lines.append(Line(next(self.ids), ts, code, random.randint(1, 999)))
        return tuple(lines)

    def put(self, name, day, file, lines):
        self.files[name, day][file] = lines
        self.box.deliver(f"{name}/{label(day)}/{file}.csv", as_csv(lines))
        print(f"  {name}/{label(day)}/{file}.csv: {' '.join(as_csv(lines).split()[1:])}")

    def put_export(self, name, days, is_bad=False):
        """Some days within its span are empty, and under `keep: latest` some are as they were."""
        rows, ads = [], self.lakes[0]
        for day in days:
            known = [line for lines in self.lines_of(ads, day) or () for line in lines]
            is_kept = ads.keep == "latest" and known and self.random.random() < 0.5
            if is_kept and all(isinstance(line.amount, int) for line in known) and day != days[-1]:
                rows += [(day, line) for line in known]
            elif day in (days[0], days[-1]) or self.random.random() < 0.7:
                rows += [(day, line) for line in self.draw_lines(day)]
        if is_bad:
            rows[-1] = rows[-1][0], rows[-1][1]._replace(amount="many")
        self.write_export(name, tuple(rows))

    def write_export(self, name, rows):
        self.exports.pop(name, None)
        self.exports[name] = rows
        self.box.deliver(f"lake.ads/{name}.csv", as_export(rows))
        print(f"  lake.ads/{name}.csv: {' '.join(as_export(rows).split()[1:])}")

    def lines_of(self, lake, day):
        """The day's lines in each file that counts. A bad file of many days is bad on each."""
        if not lake.keep:
            return set(self.files[lake.name, day].values())
        distinct = dict.fromkeys(self.exports.values())
        spanning = [rows for rows in distinct if rows[0][0] <= day <= rows[-1][0]]
        return [
            tuple(line for own, line in rows if own == day or is_bad([line]))
            for rows in (spanning[-1:] if lake.keep == "latest" else spanning)
        ]

    def draw_file(self):
        """A table, day and name of a file that is there."""
        name, day = self.random.choice([place for place, own in self.files.items() if own])
        return name, day, self.random.choice(list(self.files[name, day]))

    def draw_new_file(self):
        lake = self.random.choice([lake for lake in self.lakes_by_day if lake.partitioned])
        return lake.name, self.random.choice(DAYS), f"late{next(self.ids)}"

    # What can happen

    def deliver_late(self):
        name, day, file = self.draw_new_file()
        self.put(name, day, file, self.draw_lines(day))

    def deliver_an_export(self):
        first, last = sorted(self.random.choices(range(len(DAYS)), k=2))
        is_bad = self.random.random() < 0.25
        self.put_export(f"e{next(self.ids):03}", DAYS[first : last + 1], is_bad)

    def correct_an_export(self, name=None):
        name = name or self.random.choice(list(self.exports))
        (first, _), *_, (last, _) = self.exports[name]
        self.put_export(name, [day for day in DAYS if first <= day <= last])

    def copy_an_export(self):
        self.write_export(f"e{next(self.ids):03}", self.random.choice(list(self.exports.values())))

    def correct_a_file(self):
        name, day, file = self.draw_file()
        is_emptied = day and self.random.random() < 0.15
        self.put(name, day, file, () if is_emptied else self.draw_lines(day))

    def change_the_dimension(self):
        self.put("lake.prices", None, "a", self.draw_lines(None))

    def deliver_a_bad_file(self):
        name, day, file = self.random.choice([self.draw_file, self.draw_new_file])()
        good, other = self.draw_lines(day)
        self.put(name, day, file, (good, other._replace(amount="many")))

    def deliver_what_fails_a_check(self):
        name, day, file = self.draw_new_file()
        good, other = self.draw_lines(day)
        self.put(name, day, file, (good, other._replace(amount=POISON)))

    def repair(self):
        """Mends every bad file and failing figure, and delivers the days that are missing."""
        for name, rows in list(self.exports.items()):
            if is_bad(line for _, line in rows):
                self.correct_an_export(name)
        if self.exports and not all(self.lines_of(self.lakes[0], day) for day in DAYS):
            self.put_export(f"e{next(self.ids):03}", DAYS)
        for lake in self.lakes_by_day:
            for day in lake.days:
                for file, lines in list((self.files[lake.name, day] or {"a": None}).items()):
                    if lines is None or is_bad(lines) or POISON in (one.amount for one in lines):
                        self.put(lake.name, day, file, self.draw_lines(day))

    def reorder_a_file(self):
        name, day, file = self.draw_file()
        lines = self.files[name, day][file]
        for copy in [other for other, same in self.files[name, day].items() if same == lines]:
            self.put(name, day, copy, lines[::-1])

    def copy_a_file(self):
        name, day, file = self.draw_file()
        self.put(name, day, f"copy{next(self.ids)}", self.files[name, day][file])

    def edit_a_query(self):
        table = self.random.choice(self.marts)
        table.factor, table.n = self.random.randint(1, 3), self.random.randint(1, 3)
        self.define(table, self.random.choice(["", "-- Edited.\n"]))
        self.settled = None

    def let_the_last_day_end(self):
        self.box.wait(days=31 if any(table.shape in PERIODS for table in self.marts) else 2)

    def lose_the_state(self):
        for file in (self.box.folder / ".tabflow/local").glob("state.db*"):
            file.unlink()
        self.settled = None

    def kill_a_run(self):
        with contextlib.suppress(Killed):
            self.box.run(
                outdated=True, reporter=Killer(self.random.randrange(3 * len(self.tables)))
            )
        self.settled = None
        self.check(after_writing=True)

    def restate(self):
        if not self.frozen or not self.run():
            return
        name, day = self.random.choice(sorted(self.frozen))
        print(f"  {name} {day}")
        before = self.frozen.pop((name, day))
        if self.expected()[name][day] == FAILED:
            self.frozen[name, day] = before
        self.box.restate(name, str(day), "drawn")
        self.settled = None
        self.check(after_writing=True)

    def run(self):
        """Returns whether nothing is failed, missing or still running."""
        report = self.box.run(outdated=True)
        status, expected = self.check(after_writing=True)
        for lake in self.lakes:
            bad = [label(day) for day, one in expected[lake.name].items() if one == FAILED]
            assert report["tables"][lake.name]["failed"] == bad

        sound = []
        for table in self.tables:
            days = expected[table.name].values()
            whole = all(isinstance(one, Expected) and not one.running for one in days)
            if whole and all(upstream in sound for upstream in table.inputs):
                sound.append(table)
                assert set(status[table.name].values()) <= {"current", "frozen"}, table.name
        if self.exported in sound:
            assert set(status["export.out"].values()) == {"current"}
        is_clean = sound == self.tables
        if is_clean:
            assert report["errors"] == []
            self.check_that_all_work_was_needed(report)
        self.settled = self.stored if is_clean else None
        assert work_in(self.box.run(outdated=True)) == {}, "a second run had work to do"
        return is_clean

    def redeliver_the_same_rows(self):
        if self.run():
            self.reorder_a_file()
            self.copy_a_file()
            assert work_in(self.box.run()).keys() <= {lake.name for lake in self.lakes}
            self.check(after_writing=True)

    def take(self, *steps):
        for step in steps:
            print(step.__name__)
            step(self)
            self.check()

    # What must hold

    def expected(self):
        """By table and day, what a build from scratch would give, but for the frozen days."""
        expected = {}
        for table in self.tables:
            own = expected[table.name] = {}
            for day in table.days:
                own[day] = self.build(table, day, expected)
        return expected

    def build(self, table, day, expected):
        if (table.name, day) in self.frozen:
            return Expected(list(self.frozen[table.name, day].elements()))
        running = bool(day) and self.box.now < table.end_of(day)
        if not table.source:
            files = self.lines_of(table, day)
            if not files or any(map(is_bad, files)):
                return FAILED if files else WAITING
            return Expected([Row(day, *line[1:]) for lines in files for line in lines], running)

        needed = [expected[up.name][d] for up in table.inputs for d in table.awaited(day, up)]
        is_carried = table.shape == "cumulative" and day != table.days[0]
        earlier = [expected[table.name][day - DAY]] if is_carried else []
        needed += earlier
        source = list(expected[table.source.name].values())
        built = [one for one in source if isinstance(one, Expected)]
        if not built or not all(isinstance(one, Expected) for one in needed):
            return WAITING
        running |= any(one.running for one in needed)
        lacking = any(one.lacking for one in needed)
        if table.shape in ("reads all", "total", *MERGES):
            last_built = max(n for n, one in enumerate(source) if isinstance(one, Expected))
            lacking |= FAILED in source or WAITING in source[:last_built]
            lacking |= any(one.lacking for one in built)
        joined = expected[table.joined.name].values() if table.joined else ()
        if table.shape == "latest":
            rows = table.latest(rows_of(built))
        elif table.shape == "history":
            days = expected[table.source.name].items()
            rows = table.history({d: one.rows for d, one in days if isinstance(one, Expected)})
        else:
            rows = table.evaluate(day, rows_of(built), rows_of(joined), rows_of(earlier))
        if "checks" in table.settings and any(row.amount < 0 for row in rows):
            return FAILED
        return Expected(rows, running, lacking)

    def check(self, after_writing=False):
        stored, delivered = self.stored, self.delivered
        if after_writing:
            self.stored, self.delivered = self.read_tables(), self.read_export()
        found = self.box.status()
        status = {
            name: {day: state for state, days in own.items() for day in days}
            for name, own in (found["tables"] | found["exports"]).items()
        }
        expected = self.expected()
        for table in self.tables:
            assert sorted(status[table.name]) == list(map(label, table.days)), table.name
            for day in table.days:
                self.check_day(table, day, status, expected[table.name][day], stored)
        self.check_export(status, expected, delivered)
        return status, expected

    def check_day(self, table, day, status, expected, stored_before):
        place = table.name, day
        state, rows = status[table.name][label(day)], self.stored[place]
        about = f"{table.name} {label(day)} is {state}"
        if place in self.frozen:
            assert (state, rows) == ("frozen", self.frozen[place]), about
        elif state in ("current", "frozen"):
            assert isinstance(expected, Expected), f"{about}, but should be {expected}"
            assert not expected.running, f"{about}, but more may come"
            assert not expected.lacking, f"{about}, but was built over a gap"
            assert rows == Counter(expected.rows), about
            freezes = "frozen_through" in table.settings and day <= FROZEN_THROUGH
            assert (state == "frozen") == freezes, about
            if freezes:
                self.frozen[place] = rows
        else:
            awaited = [
                status[up.name][label(d)] for up in table.inputs for d in table.awaited(day, up)
            ]
            if table.shape in PERIODS and self.box.now < table.end_of(day):
                awaited = [other for other in awaited if other != WAITING]
            if {FAILED, WAITING} & {state, *awaited}:
                assert rows == stored_before[place], f"{about}, and lost its last good rows"

    def check_export(self, status, expected, delivered_before):
        table = self.exported
        for day in table.days:
            delivery = self.delivered.get(label(day))
            is_new = delivery != delivered_before.get(label(day))
            state = status[table.name][label(day)]
            about = f"{table.name} {label(day)} is {state}"
            if is_new or status["export.out"][label(day)] == "current":
                assert state in ("current", "frozen"), f"{about}, and passes for exported"
                assert delivery, f"{about}, and was never exported"
                assert delivery.rows == self.stored[table.name, day], f"{about}, unlike its export"
            if is_new and not day:
                source = expected[table.source.name].values()
                assert not rows_of(one for one in source if getattr(one, "running", False))

    def check_that_all_work_was_needed(self, report):
        if self.settled is None:
            return
        changed = {
            table.name: [
                label(day)
                for day in table.days
                if self.stored[table.name, day] != self.settled[table.name, day]
            ]
            for table in self.tables
        }
        work = work_in(report)
        for table in self.marts:
            if not any(changed[upstream.name] for upstream in table.inputs):
                assert table.name not in work, "it was rebuilt from the same rows"
        assert work.get("export.out", []) == changed[self.exported.name]
        if report["datasources"]:
            assert ("tableau.report" in work) == bool(changed[self.shown.name])

    def read_tables(self):
        selects = (
            f"SELECT '{table.name}' AS name, "
            f"{'day' if table.partitioned else 'CAST(NULL AS DATE) AS day'}, ts, code, amount "
            f"FROM {(HISTORY_AS_ROWS if table.shape == 'history' else '{}').format(table.name)}"
            for table in self.tables
        )
        stored = defaultdict(Counter)
        for name, day, ts, *rest in self.box.query(" UNION ALL ".join(selects)):
            row = Row(day and date.fromisoformat(day), ts and datetime.fromisoformat(ts), *rest)
            stored[name, row.day][row] += 1
        return stored

    def read_export(self):
        """By day, what a receiver who follows the manifests would load."""
        if self.box.bucket:
            blobs = self.box.bucket.list_blobs(prefix="out/")
            files = {tuple(blob.name.split("/")[-2:]): blob.download_as_bytes() for blob in blobs}
        else:
            files = {f.parts[-2:]: f.read_bytes() for f in self.box.folder.glob("landing/out/*/*")}
        delivered = {}
        for day in self.exported.days:
            if manifest := files.get((label(day), "_manifest.json")):
                listed = [files[label(day), file["name"]] for file in json.loads(manifest)["files"]]
                rows = [row for one in listed for row in pq.read_table(io.BytesIO(one)).to_pylist()]
                delivered[label(day)] = Delivery(manifest, Counter(Row(day, **r) for r in rows))
        return delivered


class Delivery(NamedTuple):
    manifest: bytes
    rows: Counter


def rows_of(days):
    return [row for one in days if isinstance(one, Expected) for row in one.rows]


def work_in(report):
    """The days that a run built or exported, and the datasources that it refreshed."""
    things = report["tables"] | report["exports"]
    return {name: one["built"] for name, one in things.items() if one["built"]} | {
        name: one for name, one in report["datasources"].items() if one["status"] != "skipped"
    }


CHANGES = {
    History.deliver_late: 5,
    History.correct_a_file: 3,
    History.change_the_dimension: 2,
    History.deliver_a_bad_file: 3,
    History.deliver_what_fails_a_check: 2,
    History.repair: 3,
    History.reorder_a_file: 1,
    History.copy_a_file: 1,
    History.edit_a_query: 2,
    History.let_the_last_day_end: 1,
    History.lose_the_state: 1,
    History.kill_a_run: 3,
    History.restate: 1,
}


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_every_current_day_is_correct_after_any_history(sandbox, seed):
    # The shapes take turns at reading the lake. The first seven histories have them all.
    shapes = [SHAPES[seed % len(SHAPES)], *Random(seed).sample(SHAPES, 3)]
    history = History(sandbox, seed, shapes)
    history.take(History.run)
    for _ in range(3):
        changes = history.random.choices(list(CHANGES), CHANGES.values(), k=3)
        history.take(*changes, History.run)
    history.take(History.repair, History.let_the_last_day_end, History.redeliver_the_same_rows)
    assert history.settled, "the history did not end with every day current"
    history.take(History.restate)


@pytest.mark.parametrize("seed", range(HISTORIES * 2 // 7))
def test_every_current_week_month_and_day_of_a_many_day_file_is_correct(sandbox, seed):
    every, keep = list(PERIODS)[seed % 2], ["latest", "all", "all", "latest"][seed % 4]
    shapes = [Random(seed).choice(["same day", "event time", "window"]), every, "share", "total"]
    history = History(sandbox, seed, shapes, keep)
    history.take(History.run)
    for _ in range(3):
        exports = [History.deliver_an_export, History.correct_an_export, History.copy_an_export]
        changes = history.random.choices(exports, [3, 1, 1], k=2)
        changes += history.random.choices(list(CHANGES), CHANGES.values(), k=2)
        history.take(*history.random.sample(changes, len(changes)), History.run)
    history.take(History.repair, History.let_the_last_day_end, History.redeliver_the_same_rows)
    assert history.settled, "the history did not end with every day current"
    history.take(History.restate)


@pytest.mark.parametrize("seed", range(HISTORIES // 7))
def test_views_cumulative_tables_latest_and_history_are_correct_after_any_history(sandbox, seed):
    first, last = Random(seed).sample(SHAPES[:-3], 2)
    shapes = [first, "latest", "cumulative", last, "snapshot", "history"]
    history = History(sandbox, seed, shapes, views=0.5)
    history.take(History.run)
    for _ in range(3):
        changes = history.random.choices(list(CHANGES), CHANGES.values(), k=3)
        history.take(*changes, History.correct_a_file, History.run)
    history.take(History.repair, History.let_the_last_day_end, History.redeliver_the_same_rows)
    assert history.settled, "the history did not end with every day current"
    history.take(History.restate)


def test_every_current_day_is_correct_after_a_short_history_on_bigquery(tmp_path, google_cloud):
    history = History(Sandbox(tmp_path, google_cloud), 0, ["event time", "total"])
    history.take(History.repair, History.let_the_last_day_end, History.run)
    history.take(History.deliver_late, History.deliver_a_bad_file, History.run)
    history.take(History.repair, History.run)
    assert history.settled, "the history did not end with every day current"
