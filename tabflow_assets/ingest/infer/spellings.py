"""Works out, from sample values, the `load` settings that reading them will need."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tabflow_assets.core.schema import ColumnType
from tabflow_assets.ingest.values.guess import guess_column
from tabflow_assets.ingest.values.numbers import readings
from tabflow_assets.ingest.values.spelling import Spelling

_NULL_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N", "-", "--", " --"]
)
_DATE_FORMATS = [
    *(
        separator.join([*order, year])
        for year in ("%Y", "%y")
        for separator in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d/%b/%Y:%H:%M:%S %z"),
]
_ENOUGH = 2000


def _texts(values: Sequence[object]) -> list[str]:
    return list(dict.fromkeys(value for value in values if type(value) is str and value.strip()))


def decimal_marks(columns: Sequence[Sequence[object]]) -> set[str]:
    """The marks that the columns of numbers give evidence of."""
    marks: set[str] = set()
    for values in columns:
        found = [
            readings(text.strip()) for text in _texts(values)[:_ENOUGH] if text not in _NULL_WORDS
        ]
        if all(found):
            marks.update(mark for ways in found if len(ways) == 1 for mark in ways)
    return marks


def null_values(columns: Sequence[Sequence[object]], spelling: Spelling) -> list[str]:
    """Only words that stand among numbers or dates: among other words, NA may be Namibia."""
    found: set[str] = set()
    for values in columns:
        if words := _NULL_WORDS.intersection(_texts(values)):
            rest = guess_column("", values, replace(spelling, null_values=words))
            found |= set() if rest.type is ColumnType.STRING else words
    return sorted(found)


def date_formats(columns: Sequence[Sequence[object]], spelling: Spelling) -> list[str]:
    """Every format that fits all the columns of dates that need one."""
    fitting: list[str] = []
    for values in columns:
        given = [text for text in _texts(values) if text not in spelling.null_values][:_ENOUGH]
        if not given or not re.search(r"\d", given[0]) or not _is_text(given, spelling):
            continue
        own = [f for f in _DATE_FORMATS if not _is_text(given, replace(spelling, date_format=f))]
        fitting = [form for form in fitting if form in own] or fitting or own
    return fitting


def _is_text(values: Sequence[object], spelling: Spelling) -> bool:
    return guess_column("", values, spelling).type is ColumnType.STRING
