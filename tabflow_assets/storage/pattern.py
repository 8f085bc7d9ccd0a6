"""Path patterns such as `landing/ads/dt={date}/*.csv`."""

import re
from datetime import date
from functools import cache
from os.path import commonprefix

from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey, Period

PROJECT_ROOT = "."
"""The name of the project's own folder, which every environment can read."""

_DATE = re.compile(r"\{date(?::([^{}]+))?\}")
_TOKEN = re.compile(r"(\{date(?::[^{}]+)?\}|\*\*/|\*|\?)")
_DIRECTIVES = {
    "%Y": ("year", "(?:19|20|21)[0-9]{2}"),
    "%y": ("short_year", "[0-9]{2}"),
    "%m": ("month", "0[1-9]|1[0-2]"),
    "%d": ("day", "0[1-9]|[12][0-9]|3[01]"),
    "%G": ("week_year", "(?:19|20|21)[0-9]{2}"),
    "%V": ("week", "0[1-9]|[1-4][0-9]|5[0-3]"),
    "%-m": ("month", "1[0-2]|[1-9]"),
    "%-d": ("day", "[12][0-9]|3[01]|[1-9]"),
}
_DIRECTIVE = re.compile(r"(%-?.)")
# Markers, editors' locks and copies in progress start or end so. Only a literal name loads them.
_NOT_HIDDEN = r"(?![._]|~\$)"
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart", ".gstmp", "._COPYING_")
_BACKUP = (".bak", ".BAK", "~", ".bak.gz")
_PASSED_OVER = _UNFINISHED + _BACKUP


class PathPattern:
    """`*` and `?` match within one name, `**/` any folders, and `{date}` the day."""

    def __init__(self, text: str) -> None:
        """Raises ValueError, with the fix, if the text is no pattern."""
        self.text = text
        self.root = text.partition("/")[0]
        self.dated = _DATE.search(text) is not None
        if "/" not in text or {"", ".", ".."} & set(text.removeprefix("./").split("/")):
            raise ValueError(
                f'"{text}" must be a storage root and then files under it, like landing/ads/*.csv'
            )
        if re.search(r"[{}]", _DATE.sub("", text)):
            raise ValueError(f'"{text}" may hold only {{date}} or {{date:%Y/%m/%d}} in braces')
        self._regex = _compile(text)
        parts = set(self._regex.groupindex)
        has_month = "month" in parts and bool(parts & {"year", "short_year"})
        self.period = Period.DAY
        """The shortest that its date tells apart."""
        if has_month and "day" not in parts and "week" not in parts:
            self.period = Period.MONTH
        elif parts == {"week_year", "week"}:
            self.period = Period.WEEK
        elif self.dated and not (has_month and "day" in parts):
            raise ValueError(
                f'"{text}" must name the year, month and day: %Y, %m and %d. '
                "For a month %Y and %m will do, and for a week %G and %V"
            )

    def for_day(self, day: PartitionKey) -> str:
        """The pattern with the day filled in."""
        return self.text if day is WHOLE else _filled(self.text, day)

    def prefix(self, day: PartitionKey = WHOLE) -> str:
        """What every match starts with: those of one partition, or else all."""
        if day is WHOLE:
            # Without the extension, which matches in any case.
            return re.sub(r"(\.\w+)+$", "", _TOKEN.split(self.text, maxsplit=1)[0])
        fixed = re.split(r"[*?]", self.text, maxsplit=1)[0]
        dates = list(_DATE.finditer(fixed))
        # The day's other files are listed too, to tell those that are left out from those gone.
        end = max(dates[-1].end(), fixed.rfind("/") + 1) if dates else len(fixed)
        days = KeyRange(day, day).days
        return commonprefix([_filled(fixed[:end], each) for each in days])  # noqa: RUF071

    def matches(self, path: str) -> bool:
        return self.day_of(path)[0]

    def day_of(self, path: str, every: Period = Period.DAY) -> tuple[bool, PartitionKey]:
        """Whether the path matches, and in which day, week or month its date lies."""
        found = self._regex.fullmatch(path)
        if found is None or (path.endswith(_PASSED_OVER) and not self.text.endswith(_PASSED_OVER)):
            return False, WHOLE
        if not self.dated:
            return True, WHOLE
        try:
            return True, PartitionKey.of(_date_of(found.groupdict())).within(every)
        except ValueError:
            return False, WHOLE

    def sibling(self, name: str) -> "PathPattern":
        """The pattern of a file, such as a marker, in the day's folder."""
        *folders, _ = self._segments()
        dated = [index for index, folder in enumerate(folders) if _DATE.search(folder)]
        fixed = next(
            (
                i
                for i, f in enumerate(folders)
                if i > max(dated, default=0) and re.search("[*?]", f)
            ),
            len(folders),
        )
        return PathPattern("/".join([*folders[:fixed], name]))

    def neighbour(self, name: str) -> "PathPattern":
        """The pattern of a file in the same folder as a match."""
        return PathPattern("/".join([*self._segments()[:-1], name]))

    @property
    def varies_by_folder(self) -> bool:
        """Whether one day's files can lie in several folders."""
        return any(re.search("[*?]", folder) for folder in self._segments()[:-1])

    def _segments(self) -> list[str]:
        return re.split(r"/(?![^{}]*\})", self.text)


def _date_of(spelt: dict[str, str]) -> date:
    parts = {name: int(digits) for name, digits in spelt.items()}
    if "month" not in parts:
        return date.fromisocalendar(parts["week_year"], parts["week"], 1)
    year = parts["year"] if "year" in parts else 2000 + parts["short_year"]
    return date(year, parts["month"], parts.get("day", 1))


def _filled(text: str, day: PartitionKey) -> str:
    return _DATE.sub(lambda found: _format(day.value, found[1] or "%Y-%m-%d"), text)


def _format(day: date, layout: str) -> str:
    # Windows has no %-m or %-d.
    return day.strftime(layout.replace("%-m", str(day.month)).replace("%-d", str(day.day)))


@cache
def _compile(text: str) -> re.Pattern[str]:
    regex, named = "", set[str]()
    for token in filter(None, _TOKEN.split(text)):
        visible = _NOT_HIDDEN if regex.endswith(("/", "/)*?")) else ""
        if token == "**/":
            regex += f"(?:{_NOT_HIDDEN}[^/]+/)*?"
        elif token in "*?":
            # Lazy, so that in a name with several dates the first one counts.
            regex += visible + ("[^/]*?" if token == "*" else "[^/]")
        elif found := _DATE.fullmatch(token):
            regex += _date_regex(found[1] or "%Y-%m-%d", named)
        else:
            regex += re.escape(token)
    # Exports often shout their extension, as in REPORT.CSV.
    return re.compile(re.sub(r"(?:\\\.[A-Za-z0-9]+)+$", lambda end: f"(?i:{end[0]})", regex))


def _date_regex(layout: str, named: set[str]) -> str:
    regex = ""
    for piece in _DIRECTIVE.split(layout):
        if not piece.startswith("%"):
            regex += re.escape(piece)
            continue
        if piece not in _DIRECTIVES:
            raise ValueError(f"{{date:...}} knows {', '.join(_DIRECTIVES)}, but not {piece}")
        part, digits = _DIRECTIVES[piece]
        regex += f"(?P={part})" if part in named else f"(?P<{part}>{digits})"
        named.add(part)
    return regex
