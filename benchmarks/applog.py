"""The applog workload: generated server logs by UTC day, and two tables by Tokyo day."""

import random
import re
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from isal import igzip

PROJECT = Path(__file__).parent / "applog_project"
FILES_A_DAY = 4
SYSTEMS = ("ios", "android", "web")
_EVENTS = ("app_launch", "view", "view", "tap", "sync")
_STATUSES = (200,) * 17 + (304, 404, 500)
_DAY_MARK, _DIGIT_MARK = "<day>", "#"
_MILLISECONDS_OF_A_DAY = 86_400_000


def first_of_last(days: int) -> date:
    """The first of so many days that end yesterday, so that the work is the same on any date."""
    return datetime.now(UTC).date() - timedelta(days)


def copy_project(folder: Path, first: date, project: Path = PROJECT) -> Path:
    """Projects are written to start on 1 January 2026, and this one starts on `first`."""
    shutil.copytree(project, folder)
    for file in (*folder.rglob("*.yaml"), *folder.rglob("*.sql")):
        text = re.sub(
            r"2026-01-(\d\d)", lambda day: str(first + timedelta(int(day[1]) - 1)), file.read_text()
        )
        file.write_text(text)
    return folder


def write_logs(landing: Path, first: date, days: int, rows: int, files: int = FILES_A_DAY) -> date:
    """Writes `rows` a day as gzipped JSON Lines, and returns the day after the last."""
    for part in range(files):
        template = _template(range(rows * part // files, rows * (part + 1) // files), rows)
        for day in (first + timedelta(offset) for offset in range(days)):
            text = template.replace(_DAY_MARK.encode(), str(day).encode())
            text = text.replace(_DIGIT_MARK.encode(), b"%d" % (day.toordinal() % 10))
            folder = landing / f"server_log/dt={day}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"part-{part:04}.json.gz").write_bytes(igzip.compress(text))
            (folder / "_SUCCESS").touch()
    return first + timedelta(days)


def _template(numbers: range, rows: int) -> bytearray:
    """One file of any day. Some users' ids end in a mark, so that the days' results differ."""
    draw, lines = random.Random(numbers.start), bytearray()
    for number in numbers:
        seconds, milliseconds = divmod(number * _MILLISECONDS_OF_A_DAY // rows, 1000)
        time = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
        user = draw.randrange(1, rows // 20 + 2)
        last_digit = _DIGIT_MARK if draw.random() < 0.3 else draw.randrange(10)
        lines += (
            f'{{"event_id":"{_DAY_MARK}-{draw.getrandbits(64):016x}","ts":"{_DAY_MARK}T{time}Z",'
            f'"user_id":{user}{last_digit},"event":"{draw.choice(_EVENTS)}",'
            f'"os":"{SYSTEMS[user % len(SYSTEMS)]}","path":"/v1/notes/{draw.randrange(5000)}",'
            f'"status":{draw.choice(_STATUSES)},"latency_ms":{int(draw.expovariate(1 / 80))}}}\n'
        ).encode()
    return lines
