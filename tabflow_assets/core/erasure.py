"""The list of erased people, who are known only by salted digests of their values."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple, Self

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.schema import ColumnType
from tabflow_assets.core.stored import read_versioned

LIST_FORMAT = 1
DIGEST_LENGTH = 32
TEXT, NUMBER = "text", "number"
SPELLINGS = {
    ColumnType.STRING: TEXT,
    ColumnType.BYTES: TEXT,
    ColumnType.INT64: NUMBER,
    ColumnType.NUMERIC: NUMBER,
}
"""The types that a subject may have. BYTES are spelled in hexadecimal."""
IN_PLACE_OF_A_VALUE = "(erased)"

# BigQuery hands over no row of more than 10 MB.
_DIGESTS_PER_ENTRY = 50_000
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{1,40})?")
# A shorter value would be found in counts, dates and line numbers.
_DISTINCTIVE_LENGTH = 6
_WORDS = [
    re.compile(pattern)
    for pattern in (r"\w+", r"\w(?:[\w-]*\w)?", r"[\w+](?:[\w.+@%-]*\w)?", r"""[^\s"',;=|()]+""")
]
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ASSIGNED = re.compile(r"=([^,)\n]+)")
_PART_OF_A_KEY = re.compile(r"([^,; ][^,;]*)")
_CELLS = [
    *(re.compile(f"[^{separator}\r\n]+") for separator in ",;|\t\x01"),
    re.compile(r"""[^\s"',;:=|&{}\[\]]+"""),
    re.compile(r"(?<=:)[^\t\r\n]+"),
]


def as_number(text: str) -> str | None:
    """The text as BigQuery would spell that number, so 7 for 007. None if it is no number."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    plain = format(Decimal(text), "f")
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def new_salt() -> str:
    return secrets.token_hex(16)


def salted_digest(salt: str, spelling: str, text: str) -> str:
    salted = f"{salt}{spelling}{text}".encode(errors="surrogatepass")
    return hashlib.sha256(salted).hexdigest()[:DIGEST_LENGTH]


@dataclass(frozen=True, eq=False)
class People:
    """Some values of one subject."""

    salt: str
    digests: Mapping[str, Mapping[str, int]]
    """By spelling. Each has a short hash of its value, which rules out most rows quickly."""

    def __len__(self) -> int:
        return len(self.digests.get(TEXT, ()))

    def has(self, spelling: str, text: str) -> bool:
        return salted_digest(self.salt, spelling, text) in self.digests.get(spelling, ())

    def together_with(self, others: "People") -> "People":
        known = others.digests
        return People(self.salt, {s: {**known.get(s, {}), **d} for s, d in self.digests.items()})

    def without(self, others: "People") -> "People":
        known = others.digests
        return People(
            self.salt,
            {
                spelling: {d: hint for d, hint in own.items() if d not in known.get(spelling, ())}
                for spelling, own in self.digests.items()
            },
        )


class ErasedColumn(NamedTuple):
    """A column in which these people must not stand."""

    path: str
    type: ColumnType
    people: People


Erased = Sequence[ErasedColumn]
"""The rows of one table that must go: those that match in any of these columns."""


class Mentions:
    """Finds people's values in free text, by their digests alone."""

    def __init__(self, people: Iterable[People]) -> None:
        self._people = list(dict.fromkeys(people))
        self._is_value = lru_cache(1 << 16)(self._has)
        self.scrubbed = lru_cache(1 << 12)(self._scrubbed)
        """A message with `(erased)` for each value. A short one counts only where it is quoted."""

    @classmethod
    def of(cls, erased: Erased) -> Self:
        return cls(column.people for column in erased)

    def in_row(self, text: str) -> bool:
        """Whether a row, as its file has it, may be theirs. A bad row's cells may have slipped."""
        if not self._people:
            return False
        cells = [cell.strip(' "') for pattern in _CELLS for cell in pattern.findall(text)]
        cells += map(_unescaped, _QUOTED.findall(text))
        return any(map(self._is_value, cells)) or any(self._words(text))

    def scrubbed_json(self, value: Any) -> Any:
        """Every text in it, keys too."""
        if isinstance(value, dict):
            return {self.scrubbed(key): self.scrubbed_json(own) for key, own in value.items()}
        if isinstance(value, list):
            return list(map(self.scrubbed_json, value))
        return self.scrubbed(value) if isinstance(value, str) else value

    def _scrubbed(self, text: str) -> str:
        if not self._people:
            return text
        pieces, done = [], 0
        for start, end in sorted({*self._words(text), *self._quotations(text)}):
            if start >= done:
                pieces += [text[done:start], IN_PLACE_OF_A_VALUE]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _words(self, text: str) -> Iterator[tuple[int, int]]:
        for found in (found for pattern in _WORDS for found in pattern.finditer(text)):
            if len(found[0]) >= _DISTINCTIVE_LENGTH and self._is_value(found[0]):
                yield found.span()

    def _quotations(self, text: str) -> Iterator[tuple[int, int]]:
        if text.startswith("=") and self._is_value(text[1:]):
            yield 1, len(text)
        yield from (found.span(1) for found in _ASSIGNED.finditer(text) if self._is_value(found[1]))
        for quoted in _QUOTED.finditer(text):
            if self._is_value(_unescaped(quoted[1])):
                yield quoted.span(1)
            for part in _PART_OF_A_KEY.finditer(quoted[1]):
                if self._is_value(part[1]):
                    yield quoted.start(1) + part.start(1), quoted.start(1) + part.end(1)

    def _has(self, text: str) -> bool:
        number = as_number(text)
        return any(
            people.has(TEXT, text) or (number == text and people.has(NUMBER, text))
            for people in self._people
        )


def _unescaped(quoted: str) -> str:
    try:
        return str(json.loads(f'"{quoted}"')) if "\\" in quoted else quoted
    except ValueError:
        return quoted


@dataclass(frozen=True)
class Notes:
    """What the list remembers besides its people."""

    places: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By table and column, the subject that it was marked with. It outlasts the mark."""
    formerly: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names that each subject had before its column was renamed."""
    unfinished: Mapping[str, str] = field(default_factory=dict)
    """The subjects of which stored rows may be left, each with the time since when."""
    began: str = ""
    """When the first person was added."""


@dataclass(frozen=True)
class ErasureList:
    """It is stored as entries, which are only ever added to."""

    salt: str = field(default_factory=new_salt)
    people: Mapping[str, People] = field(default_factory=dict)
    """By subject."""
    notes: Notes = field(default_factory=Notes)
    length: int = 0
    """The number of its entries."""

    @classmethod
    def of(cls, entries: Sequence[str], where: str) -> Self:
        if not entries:
            return cls()
        try:
            stored = sorted(
                (read_versioned(entry, LIST_FORMAT, where) for entry in entries),
                key=lambda entry: entry["number"],
            )
            digests: dict[str, dict[str, dict[str, int]]] = {}
            for entry in stored:
                for subject, spelling, added in entry["people"]:
                    digests.setdefault(subject, {}).setdefault(spelling, {}).update(added)
            salt, notes = stored[0]["salt"], Notes(**stored[-1]["notes"])
            if {entry["number"] for entry in stored} != set(range(stored[-1]["number"] + 1)):
                raise ValueError("an entry is missing")
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"{where} is damaged, so a load could bring erased people back. Put it back from "
                "a backup. Or delete it, and give `tabflow erase` everyone again before any run."
            ) from None
        people = {subject: People(salt, own) for subject, own in digests.items()}
        return cls(salt, people, notes, stored[-1]["number"] + 1)

    def entries_for(
        self, notes: Notes, added: Mapping[str, People], audit: Mapping[str, object]
    ) -> list[str]:
        """Those that replace its notes, and add these people."""
        parts: list[list[object]] = []
        for subject, people in added.items():
            for spelling, digests in people.digests.items():
                left = iter(digests.items())
                while some := dict(islice(left, _DIGESTS_PER_ENTRY)):
                    parts.append([(subject, spelling, some)])
        head = {"format": LIST_FORMAT, "salt": self.salt, "notes": vars(notes), **audit}
        return [
            json.dumps({**head, "number": number, "people": part}, separators=(",", ":"))
            for number, part in enumerate(parts or [[]], self.length)
        ]

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.people.values()))
