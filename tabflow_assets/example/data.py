"""Invents the example project's files. The same seed gives the same bytes."""

import gzip
import json
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from random import Random

from tabflow_assets.core.partitions import KeyRange, PartitionKey

LOG_DAYS = KeyRange(PartitionKey.parse("2026-03-01"), PartitionKey.parse("2026-03-22"))
AD_DAYS = KeyRange(PartitionKey.parse("2026-03-02"), PartitionKey.parse("2026-03-22"))
SEARCH_DAYS = KeyRange(PartitionKey.parse("2026-02-01"), PartitionKey.parse("2026-03-31"))

_USERS = 1200
_CAMPAIGNS = ("spring_sale", "students", "team_plans")
_SYSTEMS = ("ios", "ios", "ios", "android", "android", "web")
_PLANS = ("free", "free", "free", "free", "pro", "pro", "team")
_ACTIONS = ("view_month", "view_day", "view_day", "add_event", "edit_event", "share")


def write_landing(landing: Path) -> None:
    _write_users(_file(landing, "users/2026-03-01.parquet"))
    for day in LOG_DAYS:
        lines = "".join(json.dumps(event) + "\n" for event in _events(day.value))
        packed = gzip.compress(lines.encode(), compresslevel=3, mtime=0)
        _file(landing, f"server_log/dt={day}/api-0.jsonl.gz").write_bytes(packed)
        _file(landing, f"server_log/dt={day}/_SUCCESS").touch()
    for day, snapshot in zip(LOG_DAYS, _account_snapshots(), strict=False):
        _file(landing, f"accounts/{day}.csv").write_bytes(snapshot)
    for day in AD_DAYS:
        _file(landing, f"ads/{day:%Y/%m/%d}/report.csv").write_bytes(_ad_report(day.value))
    for last in list(SEARCH_DAYS)[9::7]:
        days = SEARCH_DAYS.clipped(last.shifted(-13), last)
        _file(landing, f"search_ads/export-{last}.csv").write_bytes(_search_export(days))


def _file(landing: Path, path: str) -> Path:
    file = landing / path
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _events(day: date) -> Iterator[dict[str, object]]:
    random, midnight = Random(f"log {day}"), datetime.combine(day, time.min, UTC)
    for visit in range(380 if day.weekday() >= 5 else 520):
        user = 1 + int(_USERS * random.random() ** 2)
        second = random.randrange(84_000)
        campaign = random.choice(_CAMPAIGNS) if random.random() < 0.15 else None
        actions = ["app_launch", *random.choices(_ACTIONS, k=random.randrange(6))]
        for step, action in enumerate(actions):
            second += random.randrange(5, 300)
            yield {
                "event_id": f"{day:%Y%m%d}-{visit}-{step}",
                "ts": f"{midnight + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}",
                "user_id": user,
                "event": action,
                "campaign": campaign if step == 0 else None,
                "client": {"os": _SYSTEMS[user % len(_SYSTEMS)], "version": f"4.{user % 3}"},
                "experiments": ["week_view"] if user % 5 == 0 else [],
            }


def _account_snapshots() -> Iterator[bytes]:
    """One for each day. Between two, a few users change their plan or close their account."""
    random = Random("accounts")
    plans = {user: random.choice(_PLANS) for user in range(1, _USERS + 1)}
    while True:
        yield "".join(["user_id,plan\n", *(f"{n},{plan}\n" for n, plan in plans.items())]).encode()
        closing, *changing = random.sample(list(plans), 12)
        del plans[closing]
        plans |= {user: random.choice(_PLANS) for user in changing}


def _ad_report(day: date) -> bytes:
    """As a Japanese ad console exports it: Shift_JIS, a title, grouped digits and a total."""
    random = Random(f"ads {day}")
    lines = ["キャンペーン別レポート", "", "日付,キャンペーン,表示回数,クリック数,費用"]
    totals = [0, 0, 0]
    for campaign in _CAMPAIGNS:
        clicks = random.randrange(150, 400)
        figures = [clicks * random.randrange(40, 70), clicks, clicks * random.randrange(28, 45)]
        totals = [total + figure for total, figure in zip(totals, figures, strict=True)]
        lines.append(f"{day.year}/{day.month}/{day.day},{campaign},{_grouped(figures)}")
    return "\r\n".join([*lines, f"合計,,{_grouped(totals)}", ""]).encode("cp932")


def _search_export(days: KeyRange) -> bytes:
    """The last two weeks. Conversions come in late, so the next export restates the newest days."""
    lines = ["day,campaign,cost,conversions"]
    for day in days:
        random = Random(f"search {day}")
        for campaign in _CAMPAIGNS:
            cost, conversions = random.randrange(3000, 9000), random.randrange(4, 20)
            lines.append(f"{day},{campaign},{cost},{conversions - max(0, 3 - (days.last - day))}")
    return "\n".join([*lines, ""]).encode()


def _grouped(figures: list[int]) -> str:
    return ",".join(f'"{figure:,}"' for figure in figures)


def _write_users(file: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = Random("users")
    users = [
        {
            "user_id": user,
            "email": f"user{user}@example.com",
            "plan": random.choice(_PLANS),
            "signed_up": LOG_DAYS.first.value - timedelta(days=random.randrange(1, 700)),
        }
        for user in range(1, _USERS + 1)
    ]
    pq.write_table(pa.Table.from_pylist(users), file)
